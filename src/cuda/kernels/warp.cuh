// What the threads of a warp do together.
#pragma once

#include "cuda/tuning.h"

namespace serried::cuda {

constexpr unsigned kWholeWarp = ~0U;

inline int thread_index() {
  __builtin_assume(threadIdx.x < kBlockThreads);  // makes division and remainder single instructions
  return static_cast<int>(threadIdx.x);
}
inline int warp_lane() { return thread_index() % kWarp; }
inline int64_t grid_thread_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

/// Searches with a whole warp: five dependent loads for 2^25 rows instead of 25.
struct WarpProbe {
  static constexpr int kWays = kWarp;

  template <class Predicate>
  int count(Predicate holds) const {
    return __popc(__ballot_sync(kWholeWarp, holds(warp_lane())));
  }
};

/// The value of the thread `distance` further on. The whole warp must call.
template <class T>
T shuffle_down(const T& value, int distance) {
  struct Words {
    uint32_t at[sizeof(T) / 4];
  };
  auto words = bit_cast<Words>(value);
#pragma unroll
  for (uint32_t& word : words.at) word = __shfl_down_sync(kWholeWarp, word, distance);
  return bit_cast<T>(words);
}

// From sm_90 on, a kernel can start while the one before it drains, which hides its launch.

inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace serried::cuda
