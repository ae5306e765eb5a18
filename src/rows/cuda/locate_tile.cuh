// How a block finds its tile.
#pragma once

#include "rows/tiles.h"
#include "rows/tuning.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// The grid finds `count` cuts, with a team of threads for each.
template <class AnyRows>
void find_own_cut(const AnyRows& rows, Tiling tiling, int64_t count, Cut* cuts) {
  const int64_t index = grid_thread_index() / kCutTeam;
  if (index >= count) return;
  const Cut cut = find_cut(rows, tiling, index * tiling.size, TeamProbe<kCutTeam>{});
  if (thread_index() % kCutTeam == 0) cuts[index] = cut;
}

/// `cuts` come from find_cuts(). Without them, two warps search for the tile's two ends. Ends in a
/// barrier.
inline Tile locate_tile(const Rows& rows, Tiling tiling, const Cut* cuts, int64_t index) {
  __shared__ Cut found[2];
  if (cuts != nullptr) {
    const Tile tile(cuts[index], cuts[index + 1], tiling);
    __syncthreads();
    return tile;
  }
  if (const int end = thread_index() / kWarp; end < 2) {
    const Cut cut = find_cut(rows, tiling, (index + end) * tiling.size, TeamProbe<kWarp>{});
    if (warp_lane() == 0) found[end] = cut;
  }
  __syncthreads();
  return {found[0], found[1], tiling};
}

}  // namespace serried::cuda
