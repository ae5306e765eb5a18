// What the threads of a block do together: copy to shared memory, add up, and fill a list.
#pragma once

#include "runtime/cuda/warp.cuh"

// Where a bulk copy goes. On sm_120 one into the cluster becomes a call to the driver, which sets
// gigabytes aside. NVRTC before 12.8 knows no other, so there it is for sm_90's own code alone.
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define SERRIED_BULK_COPY_SPACE "shared::cta"
#elif __CUDA_ARCH__ == 900 && !defined(SERRIED_AS_PTX)
#define SERRIED_BULK_COPY_SPACE "shared::cluster"
#endif

namespace serried::cuda {

inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts to copy one aligned vector, of a word at least, from global to shared memory.
template <int kBytes = kVectorBytes>
void start_vector_copy(void* to, const void* from) {
  if constexpr (kBytes == kVectorBytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)), "l"(from),
                 "n"(kBytes));
  }
}

/// Waits for the copies that this thread has started.
inline void await_vector_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// A copy to shared memory that runs in the background. The whole block calls both methods, once.
/// Addresses and size are multiples of kVectorBytes.
class BlockCopy {
 public:
#ifdef SERRIED_BULK_COPY_SPACE
  // One instruction hands the copy to the hardware, which counts arriving bytes on a barrier.
  static void start(void* to, const void* from, int bytes) {
    if (thread_index() != 0) return;
    asm volatile(
        "mbarrier.init.shared.b64 [%0], 1;\n fence.proxy.async.shared::cta;\n"
        "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier()),
        "r"(bytes)
        : "memory");
    if (bytes == 0) return;
    asm volatile(
        "cp.async.bulk." SERRIED_BULK_COPY_SPACE
        ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(barrier())
        : "memory");
  }

  static void await() {
    __syncthreads();
    // NOLINTNEXTLINE(*-infinite-loop,*-const-correctness): the assembly sets it
    for (uint32_t done = 0; done == 0;) {
      asm volatile(
          "{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}"
          : "=r"(done)
          : "r"(barrier())
          : "memory");
    }
  }

 private:
  static uint32_t barrier() {
    __shared__ uint64_t word;
    return shared_address(&word);
  }
#else
  static void start(void* to, const void* from, int bytes) {
#pragma unroll 1
    for (int at = thread_index() * kVectorBytes; at < bytes; at += kBlockThreads * kVectorBytes) {
      start_vector_copy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at);
    }
  }

  static void await() {
    await_vector_copies();
    __syncthreads();
  }
#endif
};

struct BlockSums {
  uint64_t through_own;  ///< The sum of this thread's number and all before it.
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

/// Adds the block's `own` share of some work to a counter, and says whether that completes `all` of
/// it. If so, the block sees what the others wrote before they came here. The whole block must
/// call.
inline bool is_last_to_arrive(uint32_t* arrived, uint32_t own, uint32_t all) {
  __syncthreads();
  return __syncthreads_or(thread_index() == 0 && count_in(arrived, own) == all);
}

/// A list in shared memory that a block fills. It drops what does not fit, as only bad offsets give
/// it that much.
template <class Item, int kCapacity>
struct Queue {
  Item items[kCapacity];
  int pushed;

  /// Appends `make(0)` to `make(count - 1)`, and gives the place of the first, or -1 if they do not
  /// fit.
  template <class Make>
  int push(int count, Make make) {
    const int first = atomicAdd(&pushed, count);
#pragma unroll 1
    for (int i = 0; i < lesser(count, kCapacity - first); ++i) items[first + i] = make(i);
    return first < kCapacity ? first : -1;
  }
  int push(const Item& item) {
    return push(1, [&](int) { return item; });
  }
  [[nodiscard]] int size() const { return lesser(pushed, kCapacity); }
};

}  // namespace serried::cuda
