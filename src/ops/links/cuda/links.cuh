// The kernel for the steps that build Links.
#pragma once

#include "ops/links/rules.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// Unless `findings` is null, lowers the first of them to the first bad index, and adds the number
/// of absent ones to the second.
template <class Step>
__global__ void run_link_step(const __grid_constant__ Step step, unsigned long long* findings) {
  await_previous_kernel();
  const int64_t first = int64_t{blockIdx.x} * kLinkSteps * kBlockThreads + thread_index();
  const int64_t count = step.count();
  int64_t loaded[kLinkSteps];
#pragma unroll
  for (int n = 0; n < kLinkSteps; ++n)
    loaded[n] = step.load(lesser(first + n * kBlockThreads, count - 1));
  unsigned absent = 0;
#pragma unroll
  for (int n = 0; n < kLinkSteps; ++n) {
    const int64_t i = first + n * kBlockThreads;
    const Finding finding = i < count ? step.store(i, loaded[n]) : Finding::fine;
    if (finding == Finding::bad && findings != nullptr) atomicMin(findings, i);
    absent += finding == Finding::absent ? 1 : 0;
  }
  if (findings == nullptr) return;
  absent = __reduce_add_sync(kWholeWarp, absent);
  if (absent > 0 && warp_lane() == 0) atomicAdd(findings + 1, absent);
}

}  // namespace serried::cuda
