// What the reduction's launcher and its kernels agree on.
#pragma once

#include "ops/reduce/tuning.h"
#include "rows/result.h"
#include "rows/tiles.h"

namespace serried::cuda {

/// A round of the reduction joins this many chunk results, so a group covers kChunk^2 values.
constexpr int64_t kGroupValues = int64_t{kChunk} * kChunk;

/// How rows of several chunks pass from the tile kernel to the finishing kernel.
struct Handover {
  /// Chunk results: `slots` for the first feature, then as many for the next.
  void* states;
  int64_t slots;

  /// The path is cut into windows, none longer than a chunk or across two tiles. Each holds -1, or
  /// the row of a group that needs finishing. See announces_group().
  int64_t* announced_rows;
  int64_t windows;
  Divisor by_windows;
  int window_size;
  int windows_per_tile;

  /// For each row of several groups, how many are done.
  uint32_t* groups_done;

  [[nodiscard]] int64_t* windows_of(int64_t tile) const {
    return announced_rows + tile * windows_per_tile;
  }

  [[nodiscard]] int64_t counter_of(int64_t feature, Extent row) const {
    return (feature * slots + first_slot(row)) / kChunk;
  }
};

/// The first group is announced by its first chunk, and a later one by the chunk before it. Those
/// chunks are full, so no two of them start in one window.
inline bool announces_group(int64_t index, Extent row) {
  return index == 0 || ((index + kChunk) % kGroupValues == 0 && index + kChunk < row.length);
}

/// Whether a call of one tile finishes its long rows in shared memory, and so needs no Handover.
constexpr bool finishes_single_tile(bool has_panels, uint64_t state_bytes) {
  return !has_panels && state_bytes <= kSingleTileStateBytes;
}

struct ReduceArguments {
  Source source;
  Tiling tiling;
  Cut* cuts;  ///< Null if each block finds its own tile.
  Handover handover;
  /// A block takes one tile and 2^panel_shift neighbouring panels of features.
  int panel_shift;
  uint32_t blocks_per_tile;
  bool stores_packets;  ///< Whether the results of a thread's features are one aligned packet.
};

template <int kCount>
struct Targets {
  Target at[kCount];
};

}  // namespace serried::cuda
