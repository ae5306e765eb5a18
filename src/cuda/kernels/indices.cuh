// Kernels on offsets, lengths and row ids. One thread takes one entry.
#pragma once

#include "cuda/kernels/warp.cuh"
#include "rules/index_range.h"

namespace serried::cuda {

/// Lowers `*first` to the first position at which the check fails.
__global__ void find_bad_index(IndexCheck check, unsigned long long* first) {
  await_previous_kernel();
  const int64_t i = grid_thread_index();
  const unsigned failing = __ballot_sync(kWholeWarp, i < check.count && check.fails_at(i));
  if (warp_lane() + 1 == __ffs(static_cast<int>(failing))) atomicMin(first, i);
}

}  // namespace serried::cuda
