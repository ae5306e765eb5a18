// The look-back state, where blocks post the totals of chunks, and wait for each other's. Which
// totals are joined, and in what order, depends on a chunk's place in its row alone, and never on
// who came first.
#pragma once

#include "ops/scan/cuda/arguments.h"
#include "ops/scan/tuning.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// The slots in which one feature's totals are posted.
template <class State>
class LookBack {
 public:
  struct Seen {
    uint64_t words[sizeof(State) / 4];
  };

  LookBack(const ScanArguments& arguments, int64_t feature)
      : words_(arguments.words + feature * arguments.slots * kWords),
        broken_(arguments.counters->broken) {}

  /// Each word carries its own mark, so a reader needs no fence.
  void post(int64_t slot, const State& total) const {
    if (warp_lane() != 0) return;
    const auto halves = bit_cast<Words<State>>(total);
#pragma unroll
    for (int i = 0; i < kWords; ++i) words_[slot * kWords + i] = kMark | halves.at[i];
  }

  /// A thread that does not `want` a slot sees `otherwise`.
  [[nodiscard]] Seen look(int64_t slot, bool wants, const State& otherwise) const {
    const auto halves = bit_cast<Words<State>>(otherwise);
    Seen seen;
#pragma unroll
    for (int i = 0; i < kWords; ++i)
      seen.words[i] = wants ? words_[slot * kWords + i] : kMark | halves.at[i];
    return seen;
  }

  /// `seen` is what an earlier look gave. The whole warp must call, and stays together.
  [[nodiscard]] State await(int64_t slot, Seen seen) const {
    Words<State> halves;
#pragma unroll 1
    for (int tries = 1;; ++tries) {
      uint64_t marks = kMark;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        marks &= seen.words[i];
        halves.at[i] = static_cast<uint32_t>(seen.words[i]);
      }
      if (__all_sync(kWholeWarp, marks != 0 || (tries % kTriesPerCheck == 0 && broken_ != 0)))
        return bit_cast<State>(halves);
      __nanosleep(kScanPauseNanoseconds);
      seen = look(slot, marks == 0, bit_cast<State>(halves));
      meet_again();
    }
  }

 private:
  static constexpr int kWords = sizeof(State) / 4;
  static constexpr uint64_t kMark = uint64_t{1} << 32;
  static constexpr int kTriesPerCheck = 16;

  volatile uint64_t* words_;
  const volatile uint32_t& broken_;
};

/// Joins the values of the first `count` threads, left to right. The others must hold the identity,
/// and the whole warp must call.
template <class State, class Combine>
State join_lanes(State start, State own, int count, Combine combine) {
  constexpr int kAtOnce = 8;
#pragma unroll 1
  for (int first = 0; first < count; first += kAtOnce) {
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n)
      start = combine(start, __shfl_sync(kWholeWarp, own, first + n));
  }
  return start;
}

/// Joins the values of all threads, and gives each the result. The whole warp must call.
template <class State, class Combine>
State join_warp(State own, Combine combine) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    own = combine(own, __shfl_xor_sync(kWholeWarp, own, distance));
  return own;
}

}  // namespace serried::cuda
