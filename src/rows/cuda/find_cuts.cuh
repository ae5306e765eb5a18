// Finds all tiles ahead of the kernel that works on them. A block that searched for its own would
// spend half of its life on loads that wait behind everyone's data.
#pragma once

#include "rows/cuda/locate_tile.cuh"

namespace serried::cuda {

__global__ void find_cuts(Rows rows, Tiling tiling, int64_t count, Cut* cuts) {
  await_previous_kernel();
  find_own_cut(rows, tiling, count, cuts);
}

}  // namespace serried::cuda
