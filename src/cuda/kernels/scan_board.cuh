// Where blocks post the totals of chunks, and wait for each other's. Which totals are joined, and
// in what order, depends on a chunk's place in its row alone, and never on who came first.
#pragma once

#include "cuda/kernels/scan_arguments.h"
#include "cuda/kernels/warp.cuh"

namespace serried::cuda {

/// One feature's slots.
template <class State>
class Board {
 public:
  struct Seen {
    uint64_t words[sizeof(State) / 4];
  };

  Board(const ScanArguments& arguments, int64_t feature)
      : words_(arguments.words + feature * arguments.slots * kWords),
        broken_(arguments.counters->broken) {}

  /// Each word says itself that it is there, so no fence is needed.
  void post(int64_t slot, const State& total) const {
    if (warp_lane() != 0) return;
    const auto halves = bit_cast<Words<State>>(total);
#pragma unroll
    for (int i = 0; i < kWords; ++i) words_[slot * kWords + i] = kMark | halves.at[i];
  }

  [[nodiscard]] Seen look(int64_t slot) const {
    Seen seen;
#pragma unroll
    for (int i = 0; i < kWords; ++i) seen.words[i] = words_[slot * kWords + i];
    return seen;
  }

  /// `seen` is what an earlier look gave.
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
      if (marks != 0 || (tries % kTriesPerCheck == 0 && broken_ != 0))
        return bit_cast<State>(halves);
      seen = look(slot);
    }
  }

  [[nodiscard]] State await(int64_t slot) const { return await(slot, look(slot)); }

 private:
  static constexpr int kWords = sizeof(State) / 4;
  static constexpr uint64_t kMark = uint64_t{1} << 32;
  static constexpr int kTriesPerCheck = 16;

  volatile uint64_t* words_;
  const volatile uint32_t& broken_;
};

/// The values of the first `count` threads, left to right. The whole warp must call.
template <class State, class Combine>
State join_lanes(State start, State own, int count, Combine combine) {
#pragma unroll 8
  for (int lane = 0; lane < count; ++lane)
    start = combine(start, __shfl_sync(kWholeWarp, own, lane));
  return start;
}

}  // namespace serried::cuda
