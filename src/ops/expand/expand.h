// Expand into a Ragged whose values follow each other: each place gets the bytes of its row's
// entry. The kernel includes this file, and so it has no system header.
#pragma once

#include "rows/tiles.h"
#include "runtime/tuning.h"

namespace serried {

struct Context;

struct Expansion {
  Rows rows;
  int64_t entries;     ///< The address of the first row's.
  int64_t entry_step;  ///< In bytes.
  int64_t entry_bytes;
  int64_t values;  ///< The address of the first place.
};

}  // namespace serried

namespace serried::cpu {

constexpr int64_t kExpandTileBytes = 262144;

void expand(const Expansion& expansion, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

constexpr int kExpandTilePlaces = 8192;
/// About what a block writes. A tile of wide entries still has a few, and then several blocks.
constexpr int kExpandBlockBytes = 65536;
constexpr int kLeastExpandTilePlaces = 8;
constexpr int kExpandLoads = 4;
constexpr int kExpandBlocks = 5;

struct ExpandArguments {
  Expansion expansion;
  Tiling tiling;
  Cut* cuts;
  Divisor by_entry_bytes;
  uint32_t parts;  ///< Blocks that share a tile.
};

void expand(const Expansion& expansion, const Context& context);

}  // namespace serried::cuda
