// Lines that are short for a team, side by side: a thread keeps the few smallest of its line in
// registers. Teams carry the values in and the results out, so that neither is scattered.
#pragma once

#include "ops/select/cuda/levels.cuh"
#include "ops/select/tuning.h"

namespace serried::cuda {

/// Takes such lines of one group. The whole warp must make every call.
template <class Bits>
class ThreadLines {
 public:
  using Key = KeyOf<Bits>;

  ThreadLines(const Selection& selection, const Line<Bits>* lines, ThreadStorage<Key>& storage)
      : selection_(selection), lines_(lines), storage_(storage) {}

  /// `length` is that of the lane's line if it is one of them, and else 0.
  void select(int length) const {
    // The best so far, and then the next run of the line.
    Ranked<Key> entries[2 * kRun]{};
    SortingNetwork<Ranked<Key>, 2 * kRun> network{entries};
    const int longest = __reduce_max_sync(kWholeWarp, length);
#pragma unroll 1
    for (int done = 0; done < longest; done += kRun) {
      load_runs(done, length);
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        entries[kRun + i] = {static_cast<Key>(done + i),
                             selection_.rule.key(static_cast<Bits>(storage_.runs[warp_lane()][i]))};
      }
      __syncwarp();
      network.template sort<kRun, kRun>();
      if (done > 0) {
        network.template merge<0, 2 * kRun, 1>();
      } else {
#pragma unroll
        for (int i = 0; i < kRun; ++i) entries[i] = entries[kRun + i];
      }
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) storage_.sorted[warp_lane()][i] = entries[i];
    __syncwarp();
    emit(__ballot_sync(kWholeWarp, length > 0));
    __syncwarp();
  }

 private:
  static constexpr int kRun = kThreadMostK;
  static_assert(kRun == kSelectTeam);

  /// Places past a line's end get an element that comes last.
  void load_runs(int done, int length) const {
    const int member = fresh_lane() % kRun;
    const int first_line = fresh_lane() - member;
    Key loaded[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const bool is_there = done + member < __shfl_sync(kWholeWarp, length, i, kRun);
      const Bits* data = lines_[first_line + i].data;
      loaded[i] = is_there ? *as_global(data + done + member) : selection_.rule.last<Bits>();
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) storage_.runs[first_line + i][member] = loaded[i];
    __syncwarp();
  }

  void emit(uint32_t taken) const {
    const uint32_t place = fresh_lane() % kRun;
#pragma unroll 2
    for (int first = 0; first < kWarp; first += kSelectTeams) {
      const int owner = first + warp_lane() / kRun;
      if ((taken >> owner & 1) != 0 && place < lines_[owner].k)
        selection_.emit<false>(lines_[owner], place, storage_.sorted[owner][place]);
    }
  }

  const Selection& selection_;
  const Line<Bits>* lines_;
  ThreadStorage<Key>& storage_;
};

}  // namespace serried::cuda
