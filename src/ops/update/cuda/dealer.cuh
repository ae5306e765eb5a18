// How the warp of a task by rows finds its rows, and shares them among its teams.
#pragma once

#include "ops/update/task.h"
#include "ops/update/tuning.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

// A unit's shares of rows come from one of the next two classes. Each call of `next` gives every
// thread one, which may have a length of -1, or says that none is left. The whole warp must call.

/// The rows of a tile or, above level 0, those that the unit's probes hit.
class TileShares {
 public:
  TileShares(const update::TaskView& view, int64_t index)
      : view_(view),
        task_rows_(*view(view.task.rows)),
        index_(index),
        tile_(find_tile(task_rows_, index)) {}

  bool next(update::RowShare& share) {
    if (taken_ > tile_.rows) return false;
    share = task_rows_.level == 0
                ? task_rows_.owned(tile_, taken_ + warp_lane())
                : task_rows_.probed(index_ * kWarp + warp_lane(), view_.long_rows());
    taken_ += kWarp;
    return true;
  }

 private:
  static_assert(update::kProbesPerUnit == kWarp);

  /// Half of the warp searches for each end. Above level 0 the tile is empty.
  static Tile find_tile(const update::TaskRows& task_rows, int64_t index) {
    constexpr int kHalf = kWarp / 2;
    Cut cut{};
    if (task_rows.level == 0) {
      cut = find_cut(task_rows.rows, task_rows.tiling,
                     (index + warp_lane() / kHalf) * task_rows.tiling.size, TeamProbe<kHalf>{});
    }
    return {shuffle(cut, 0), shuffle(cut, kHalf), task_rows.tiling};
  }

  const update::TaskView& view_;
  const update::TaskRows& task_rows_;
  int64_t index_;
  Tile tile_;
  int taken_ = 0;
};

/// The chunks of chosen rows. A unit's entries or probes lie all over them, so that one long row,
/// or a run of chosen ones, keeps many warps busy. It has 32 in each of up to 64 turns.
class ChosenShares {
 public:
  ChosenShares(const update::TaskView& view, int64_t index)
      : task_rows_(*view(view.task.rows)), noted_(view.long_rows()), index_(index) {
    const update::TaskChoice& choice = task_rows_.choice;
    count_ = choice.unit_entries;
    if (!choice.sifts() || count_ <= kWarp) return;
#pragma unroll 16
    for (int turn = 0; turn < choice.unit_entries / kWarp; ++turn) {
      const int64_t entry = entry_at(turn, warp_lane());
      const bool is_set = choice.model.is_set(lesser(entry, task_rows_.rows.count - 1));
      set_ |= uint64_t{is_set && entry < task_rows_.rows.count} << turn;
    }
    set_through_ = scan_warp(__popcll(set_));
    count_ = __shfl_sync(kWholeWarp, set_through_, kWarp - 1);
    is_sifted_ = true;
  }

  bool next(update::RowShare& share) {
    if (taken_ >= count_) return false;
    const int own = taken_ + warp_lane();
    taken_ += kWarp;
    share = {0, {}, 0, -1};
    if (task_rows_.choice.part == update::TaskChoice::Part::other_chunks) {
      if (own < count_)
        share = task_rows_.other_chunk(own * task_rows_.choice.units + index_, noted_);
      return true;
    }
    const int64_t entry =
        is_sifted_ ? set_entry(lesser(own, count_ - 1)) : entry_at(own / kWarp, warp_lane());
    if (own < count_ && entry < task_rows_.rows.count) share = task_rows_.first_chunk(entry);
    for (unsigned are_long = __ballot_sync(kWholeWarp, share.extent.length > kChunk); are_long != 0;
         are_long &= are_long - 1)
      shuffle(share, __ffs(static_cast<int>(are_long)) - 1).note(noted_, warp_lane(), kWarp);
    return true;
  }

 private:
  [[nodiscard]] int64_t entry_at(int turn, int lane) const {
    const update::TaskChoice& choice = task_rows_.choice;
    return (turn * choice.units + index_) * lesser(choice.unit_entries, kWarp) + lane;
  }

  /// The warp's set entry of this number. The whole warp must call.
  [[nodiscard]] int64_t set_entry(int number) const {
    int lane = 0;
#pragma unroll
    for (int step = kWarp / 2; step > 0; step /= 2) {
      if (__shfl_sync(kWholeWarp, set_through_, lane + step - 1) <= number) lane += step;
    }
    uint64_t set = shuffle(set_, lane);
    const int earlier = number - __shfl_sync(kWholeWarp, set_through_, lane) + __popcll(set);
#pragma unroll 1
    for (int i = 0; i < earlier; ++i) set &= set - 1;
    return entry_at(__ffsll(static_cast<long long>(set)) - 1, lane);
  }

  const update::TaskRows& task_rows_;
  int64_t* noted_;
  int64_t index_;
  int count_ = 0;
  int taken_ = 0;
  bool is_sifted_ = false;
  uint64_t set_ = 0;     ///< A bit for each turn in which the mask has this thread's entry.
  int set_through_ = 0;  ///< How many bits this thread and those before it have.
};

/// Deals a unit's rows out to the teams of a warp, a chunk at a time. Each thread holds a row, and
/// rows of like length go out together, to teams of the size that suits them. The whole warp must
/// make every call.
template <class Shares, bool kFolds>
class RowDealer {
 public:
  /// `width` threads side by side take the features of a row.
  RowDealer(const update::TaskView& view, int64_t index, int width)
      : shares_(view, index),
        width_(width),
        is_packed_(view(view.task.rows)->rows.offsets.data != nullptr) {}

  /// False when all is done. Otherwise sets the size of the teams, and the first chunk of `share`
  /// for this thread's. Its length is -1 if there is none.
  bool deal(int& team, update::RowShare& share) {
    while (!__any_sync(kWholeWarp, held_.length >= 0)) {
      if (!shares_.next(held_)) return false;
    }
    const int suited =
        kFolds ? update::team_along(held_.length) : free_team_along(held_.length, is_packed_);
    const int wanted = held_.length < 0 ? 0 : lesser(suited, kWarp / width_);
    team = __reduce_max_sync(kWholeWarp, wanted);
    const unsigned waiting = __ballot_sync(kWholeWarp, wanted == team);
    const int teams = kWarp / (team * width_);

    // Team t takes the row of the t-th waiting thread.
    const unsigned holder = __fns(waiting, 0, (warp_lane() & (kWarp / team - 1)) / width_ + 1);
    const auto from_holder = [&](auto own) { return __shfl_sync(kWholeWarp, own, holder % kWarp); };
    share = {from_holder(held_.row),
             {from_holder(held_.extent.start), from_holder(held_.extent.length)},
             from_holder(held_.first),
             lesser(from_holder(held_.length), kChunk)};
    if (holder >= kWarp) share.length = -1;

    if (wanted == team && __popc(waiting & lanes_before()) < teams) {
      held_.first += kChunk;
      held_.length = held_.length > kChunk ? held_.length - kChunk : -1;
    }
    return true;
  }

 private:
  Shares shares_;
  int width_;
  bool is_packed_;
  update::RowShare held_{0, {}, 0, -1};
};

}  // namespace serried::cuda
