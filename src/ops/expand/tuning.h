// The constants that set expand's speed. None of them changes a result.
#pragma once

#include "rows/tiles.h"
#include "runtime/tuning.h"

namespace serried::cpu {

constexpr int64_t kExpandTileBytes = 262144;

}  // namespace serried::cpu

namespace serried::cuda {

constexpr int kExpandTilePlaces = 8192;
constexpr Tiling kExpandTiling{kExpandTilePlaces - kChunk, 1};
constexpr int kExpandLoads = 8;
constexpr int kExpandBlocks = 5;

}  // namespace serried::cuda
