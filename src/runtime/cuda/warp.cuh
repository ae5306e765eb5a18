// What the threads of a warp do together.
#pragma once

#include "runtime/tuning.h"

namespace serried::cuda {

constexpr unsigned kWholeWarp = ~0U;

inline int thread_index() {
  __builtin_assume(threadIdx.x < kMostBlockThreads);  // makes division a single instruction
  return static_cast<int>(threadIdx.x);
}
inline int warp_lane() { return thread_index() % kWarp; }
inline int block_warp() { return thread_index() / kWarp; }
inline unsigned lanes_before() { return (1U << warp_lane()) - 1; }
inline int64_t grid_thread_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

/// As warp_lane(), but what follows from it is not worked out before a loop and held in registers.
inline int fresh_lane() {
  int thread = thread_index();  // NOLINT(misc-const-correctness): an output below
  asm volatile("" : "+r"(thread));
  return thread & (kWarp - 1);
}

// Unless the compiler sees that a warp stays together, it gives each shuffle a second copy
// (WARPSYNC.COLLECTIVE in the disassembly), and keeps shared values in every lane's registers. The
// next three functions let it see that. The whole warp must call them.

inline int agreed_warp() { return __shfl_sync(kWholeWarp, block_warp(), 0); }
inline int64_t grid_warp() { return int64_t{blockIdx.x} * (kBlockThreads / kWarp) + agreed_warp(); }
/// Ends a loop's body in which the lanes may have parted.
inline void meet_again() { __syncwarp(); }

/// Searches with `kTeam` neighbouring threads, which cuts the number of dependent loads.
template <int kTeam>
struct TeamProbe {
  static constexpr int kWays = kTeam;

  template <class Predicate>
  [[nodiscard]] int count(Predicate holds) const {
    const unsigned team = kWholeWarp >> (kWarp - kTeam) << (warp_lane() / kTeam * kTeam);
    return __popc(__ballot_sync(team, holds(warp_lane() % kTeam)) & team);
  }
};

template <class T>
struct Words {
  uint32_t at[sizeof(T) / 4];
};

template <class T, class Change>
T each_word(const T& value, Change change) {
  auto words = bit_cast<Words<T>>(value);
#pragma unroll
  for (uint32_t& word : words.at) word = change(word);
  return bit_cast<T>(words);
}

/// The value of the thread `distance` further on. The whole warp must call.
template <class T>
T shuffle_down(const T& value, int distance) {
  return each_word(value,
                   [=](uint32_t word) { return __shfl_down_sync(kWholeWarp, word, distance); });
}

/// The value of that lane. The whole warp must call.
template <class T>
T shuffle(const T& value, int lane) {
  return each_word(value, [=](uint32_t word) { return __shfl_sync(kWholeWarp, word, lane); });
}

/// Adds its `own` share of some work to a counter, and gives the new count. That publishes what the
/// thread wrote before, and shows it what those wrote who were counted earlier.
inline uint32_t count_in(uint32_t* counter, uint32_t own) {
  __threadfence();
  const uint32_t count = atomicAdd(counter, own) + own;
  __threadfence();
  return count;
}

/// The sum over this lane and those before it in its team. The whole warp must call.
template <int kTeam = kWarp, class Number>
Number scan_warp(Number own) {
#pragma unroll
  for (int distance = 1; distance < kTeam; distance *= 2) {
    const Number earlier = __shfl_up_sync(kWholeWarp, own, distance, kTeam);
    if (warp_lane() % kTeam >= distance) own += earlier;
  }
  return own;
}

/// Gives every lane the least, or the most, of all lanes' numbers. The whole warp must call.
inline uint32_t warp_least(uint32_t own) { return __reduce_min_sync(kWholeWarp, own); }
inline uint64_t warp_least(uint64_t own) {
  const uint32_t high = warp_least(static_cast<uint32_t>(own >> 32));
  return uint64_t{high} << 32 | warp_least(own >> 32 == high ? static_cast<uint32_t>(own) : ~0U);
}
inline uint32_t warp_most(uint32_t own) { return __reduce_max_sync(kWholeWarp, own); }
inline uint64_t warp_most(uint64_t own) { return ~warp_least(~own); }

/// The assembler moves nothing across this otherwise idle instruction. Where registers are short,
/// it would put off some loads of a batch until the first have arrived.
inline void end_batch_of_loads() { asm volatile("pmevent 1;" ::: "memory"); }

inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// The block's threads share the cache lines.
inline void prefetch_span(int64_t address, int bytes) {
  const int64_t end = address + bytes;
#pragma unroll 1
  for (int64_t at = (address & -kCacheLineBytes) + thread_index() * kCacheLineBytes; at < end;
       at += kBlockThreads * kCacheLineBytes)
    prefetch(reinterpret_cast<const void*>(greater(at, address)));  // NOLINT(*-no-int-to-ptr)
}

/// The kernel's dynamic shared memory.
template <class Storage>
Storage& dynamic_storage() {
  alignas(kVectorBytes) extern __shared__ char dynamic_bytes[];
  return *reinterpret_cast<Storage*>(dynamic_bytes);
}

/// Every kernel calls this before it touches memory. From sm_90 on, a kernel is launched while the
/// one before it drains, which hides the gap between them; here it waits for that one's results.
inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\n griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace serried::cuda
