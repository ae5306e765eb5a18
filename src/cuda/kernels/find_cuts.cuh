// Finds all tiles ahead of the kernel that works on them. A block that searched for its own would
// spend half of its life on loads that wait behind everyone's data.
#pragma once

#include "cuda/kernels/warp.cuh"
#include "rules/tiles.h"

namespace serried::cuda {

__global__ void find_cuts(Rows rows, Tiling tiling, int64_t count, Cut* cuts) {
  const int64_t index = grid_thread_index() / kCutTeam;
  await_previous_kernel();
  if (index >= count) return;
  const Cut cut = find_cut(rows, tiling, index * tiling.size, TeamProbe<kCutTeam>{});
  if (thread_index() % kCutTeam == 0) cuts[index] = cut;
}

}  // namespace serried::cuda
