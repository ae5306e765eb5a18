// A running sum over the threads of a block.
#pragma once

#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

struct BlockSums {
  uint64_t through_own;  ///< Of this thread's number and all before it.
  uint64_t all;
};

template <int kThreads = kBlockThreads>
BlockSums scan_block(uint64_t own) {
  __shared__ uint64_t warp_sums[kThreads / kWarp];
  own = scan_warp(own);
  __syncthreads();
  if (warp_lane() == kWarp - 1) warp_sums[thread_index() / kWarp] = own;
  __syncthreads();
  BlockSums sums{own, 0};
  for (int warp = 0; warp < kThreads / kWarp; ++warp) {
    if (warp < thread_index() / kWarp) sums.through_own += warp_sums[warp];
    sums.all += warp_sums[warp];
  }
  return sums;
}

}  // namespace serried::cuda
