// Deals a unit's share of the rows out to the teams of a warp, a chunk at a time.
#pragma once

#include "ops/update/task.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// Each thread holds a row. Rows of like length go out together, to teams of the size that suits
/// them. The whole warp must make every call.
class RowDealer {
 public:
  /// `width` threads side by side take the features of a row.
  RowDealer(const update::RowLine& line, int64_t index, int width)
      : line_(line), index_(index), width_(width), tile_(find_tile(line, index)) {}

  /// False when all is done. Otherwise sets the size of the teams, and the first chunk of `share`
  /// for this thread's. Its length is -1 if there is none.
  bool deal(int& team, update::RowShare& share) {
    while (!__any_sync(kWholeWarp, held_.length >= 0)) {
      if (taken_ > tile_.rows) return false;
      held_ = line_.level == 0 ? line_.owned(tile_, taken_ + warp_lane())
                               : line_.probed(index_ * kWarp + warp_lane());
      taken_ += kWarp;
    }
    const int wanted =
        held_.length < 0 ? 0 : lesser(update::team_along(held_.length), kWarp / width_);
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
  static_assert(update::kProbesPerUnit == kWarp);

  /// Half of the warp searches for each end. Above level 0 the tile is empty.
  static Tile find_tile(const update::RowLine& line, int64_t index) {
    constexpr int kHalf = kWarp / 2;
    Cut cut{};
    if (line.level == 0) {
      cut = find_cut(line.rows, line.tiling, (index + warp_lane() / kHalf) * line.tiling.size,
                     TeamProbe<kHalf>{});
    }
    const auto of = [&](int lane) {
      return Cut{__shfl_sync(kWholeWarp, cut.row, lane), __shfl_sync(kWholeWarp, cut.value, lane)};
    };
    return {of(0), of(kHalf), line.tiling};
  }

  const update::RowLine& line_;
  int64_t index_;
  int width_;
  Tile tile_;
  int taken_ = 0;
  update::RowShare held_{0, {}, 0, -1};
};

}  // namespace serried::cuda
