// Runs too short for vectors. A warp lays those of its threads end to end, and moves them element
// by element, with no search and no barrier.
#pragma once

#include "ops/copy/rules.h"
#include "ops/copy/tuning.h"
#include "runtime/cuda/global.cuh"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

template <class Cast>
class ShortRuns {
  using From = typename Cast::From;
  using To = typename Cast::To;

 public:
  /// The whole warp calls. The thread's run has `length` elements of `row` from `first` on. With
  /// `kFills`, those past the row's end become the call's fill.
  template <bool kFills>
  void move(const CopyRow& row, int64_t first, int length, typename Cast::Factor factor,
            const CopyCall& call) {
    constexpr Ends kElement{sizeof(From), sizeof(To)};
    const unsigned present = __ballot_sync(kWholeWarp, length > 0);
    if (present == 0) return;
    const int begin = scan_warp(length) - length;
    const int count = __shfl_sync(kWholeWarp, begin + length, kWarp - 1);
    Run* runs = runs_ + block_warp() * kWarp;
    if (length > 0) {
      const auto copied = static_cast<int>(clamped<int64_t>(row.length - first, 0, length));
      runs[__popc(present & lanes_before())] = {row.start + kElement * (first - begin),
                                                begin + copied, factor};
    }
    __syncwarp();

    To fill;
    memcpy(&fill, &call.fill, sizeof fill);
    int last_begun = -1;
#pragma unroll 1
    for (int done = 0; done < count; done += kAtOnce * kWarp) {
      From loaded[kAtOnce]{};
      const Run* owners[kAtOnce];
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        // A bit for each of these 32 elements that begins a run. The shift gives 0 out of range.
        const int window = done + n * kWarp;
        const unsigned begun =
            __reduce_or_sync(kWholeWarp, __funnelshift_lc(0, length > 0 ? 1 : 0, begin - window));
        owners[n] = runs + (last_begun + __popc(begun << (kWarp - 1 - warp_lane())));
        last_begun += __popc(begun);
        const int item = window + warp_lane();
        if (item < (kFills ? owners[n]->copied_end : count))
          loaded[n] = load_element<From>(owners[n]->origin.from + item * kElement.from);
      }
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        const int item = done + n * kWarp + warp_lane();
        if (item >= count) break;
        const Run& run = *owners[n];
        const To value = Cast::apply(loaded[n], run.factor, call.rounding);
        store_element(run.origin.to + item * kElement.to,
                      kFills && item >= run.copied_end ? fill : value);
      }
      meet_again();
    }
  }

 private:
  static constexpr int kAtOnce = sizeof(From) <= 4 ? kShortRunLoads : kShortRunLoads / 2;

  struct Run {
    Ends origin;  ///< Where the warp's first element would be, if it were of this run.
    int copied_end;
    typename Cast::Factor factor;
  };

  Run runs_[kBlockThreads];
};

}  // namespace serried::cuda
