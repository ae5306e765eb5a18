// Lines of up to kTinyLine values, side by side: a thread for each value counts those before it.
#pragma once

#include "ops/select/cuda/levels.cuh"
#include "ops/select/tuning.h"

namespace serried::cuda {

/// Takes the tiny lines of one group. The whole warp must make every call.
template <class Bits, bool kWalked>
class TinyLines {
 public:
  using Key = KeyOf<Bits>;

  TinyLines(const Selection& selection, const Line<Bits>* lines, TinyStorage<Key>& storage)
      : selection_(selection), lines_(lines), storage_(storage) {}

  /// `length` is that of the lane's line if it is tiny, and else 0.
  void select(int length, bool& saw_ties) const {
    const int longest = __reduce_max_sync(kWholeWarp, length);
    if (longest == 0) return;
    const int count = list_places(length);
    __syncwarp();
    load_keys(count);
    __syncwarp();
    // Ranking by keys alone is less work. Where two are equal, all results are written again, which
    // would leave wrong marks in a mask.
    if (!saw_ties && selection_.mark == 0 &&
        __reduce_add_sync(kWholeWarp, rank<false>(count, longest)) == 0)
      return;
    (void)rank<true>(count, longest);
    if (warp_lane() == 0) saw_ties = true;
  }

 private:
  static constexpr int kStep = 8;

  [[nodiscard]] int list_places(int length) const {
    const int through_own = scan_warp(length);
#pragma unroll
    for (int i = 0; i < kTinyLine; ++i) {
      storage_.keys[(i / 4 * kWarp + warp_lane()) * 4 + i % 4] = kHighest<Key>;  // four to a store
    }
    const int first = fresh_lane() * kTinyLine;
#pragma unroll
    for (int i = 0; i < kTinyLine; ++i) {
      if (i < length) storage_.places[through_own - length + i] = first + i;
    }
    return __shfl_sync(kWholeWarp, through_own, kWarp - 1);
  }

  void load_keys(int count) const {
#pragma unroll 1
    for (int first = warp_lane(); first < count; first += kTinyLoads * kWarp) {
      uint32_t places[kTinyLoads];
      Bits loaded[kTinyLoads];
#pragma unroll
      for (int i = 0; i < kTinyLoads; ++i) {
        places[i] = storage_.places[lesser(first + i * kWarp, count - 1)];
        loaded[i] = load_element<kWalked>(lines_[places[i] / kTinyLine], places[i] % kTinyLine);
      }
      // With a condition on the store, the compiler would hold back its load until then.
#pragma unroll
      for (int i = 0; i < kTinyLoads; ++i) {
        storage_.keys[first + i * kWarp < count ? places[i] : kWarp * kTinyLine + warp_lane()] =
            selection_.rule.key(loaded[i]);
      }
    }
  }

  /// Writes the results, and gives the lane's share of a sum that is 0 if every rank was used.
  template <bool kByIndex>
  [[nodiscard]] int rank(int count, int longest) const {
    int unused = 0;
#pragma unroll 1
    for (int item = warp_lane(); item < count; item += kWarp) {
      const uint32_t place = storage_.places[item];
      const uint32_t owner = place / kTinyLine;
      const Ranked<Key> own{place % kTinyLine, storage_.keys[place]};
      const Key* keys = storage_.keys + owner * kTinyLine;
      Tally before;
#pragma unroll
      for (int done = 0; done < kTinyLine; done += kStep) {
        if (done > 0 && done >= longest) break;
        const auto others = Rivals<Key, kStep>::from(keys + done);
#pragma unroll
        for (int i = 0; i < kStep; ++i) {
          if (kByIndex) before.add_if_less({static_cast<Key>(done + i), others.at[i]}, own);
          if (!kByIndex) before.add_if_less(others.at[i], own.key);
        }
      }
      const uint32_t rank = before.count();
      unused += static_cast<int>(own.index - rank);
      if (rank < lines_[owner].k) selection_.emit<kWalked>(lines_[owner], rank, own);
    }
    __syncwarp();
    return unused;
  }

  const Selection& selection_;
  const Line<Bits>* lines_;
  TinyStorage<Key>& storage_;
};

}  // namespace serried::cuda
