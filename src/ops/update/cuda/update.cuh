// The kernel of custom updates. It is compiled for all bodies of a job or a group, and each warp
// finds the task of its own unit.
#pragma once

#include "ops/update/cuda/arguments.h"
#include "ops/update/cuda/transpose.cuh"
#include "ops/update/cuda/vectors.cuh"
#include "ops/update/task.h"
#include "ops/update/tuning.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// Deals a unit's rows out to the teams of a warp, a chunk at a time. Each thread holds a row, and
/// rows of like length go out together, to teams of the size that suits them. The whole warp must
/// make every call.
class RowDealer {
 public:
  /// `width` threads side by side take the features of a row.
  RowDealer(const update::TaskView& view, int64_t index, int width)
      : view_(view),
        task_rows_(*view(view.task.rows)),
        index_(index),
        width_(width),
        tile_(find_tile(task_rows_, index)) {}

  /// False when all is done. Otherwise sets the size of the teams, and the first chunk of `share`
  /// for this thread's. Its length is -1 if there is none.
  bool deal(int& team, update::RowShare& share) {
    while (!__any_sync(kWholeWarp, held_.length >= 0)) {
      if (taken_ > tile_.rows) return false;
      held_ = task_rows_.level == 0
                  ? task_rows_.owned(tile_, taken_ + warp_lane())
                  : task_rows_.probed(index_ * kWarp + warp_lane(), view_.long_rows());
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
  static Tile find_tile(const update::TaskRows& task_rows, int64_t index) {
    constexpr int kHalf = kWarp / 2;
    Cut cut{};
    if (task_rows.level == 0) {
      cut = find_cut(task_rows.rows, task_rows.tiling,
                     (index + warp_lane() / kHalf) * task_rows.tiling.size, TeamProbe<kHalf>{});
    }
    const auto of = [&](int lane) {
      return Cut{__shfl_sync(kWholeWarp, cut.row, lane), __shfl_sync(kWholeWarp, cut.value, lane)};
    };
    return {of(0), of(kHalf), task_rows.tiling};
  }

  const update::TaskView& view_;
  const update::TaskRows& task_rows_;
  int64_t index_;
  int width_;
  Tile tile_;
  int taken_ = 0;
  update::RowShare held_{0, {}, 0, -1};
};

template <class Body, bool kTransposes>
class UnitRunner {
 public:
  /// The threads read the params side by side.
  explicit UnitRunner(const update::TaskView& view)
      : view_(view),
        task_(view.task),
        constants_(view, [first = read_param(view, 0), second = read_param(view, kWarp)](int i) {
          return __shfl_sync(kWholeWarp, i < kWarp ? first : second, i % kWarp);
        }) {}

  void run(int64_t unit) const {
    if constexpr (Body::kHasRows && Body::kReduces > 0) {
      if (task_.by_rows) return run_rows(unit);
    }

    // Only a reduction's strands can be too short to be worth a unit of their own.
    const int width = kWarp >> log2_of(task_.team);
    const int columns = Body::kReduces > 0 ? task_.unit_columns : width;
    int done = 0;
#pragma unroll 1
    do {
      run_columns(unit * columns + done, width);
    } while ((done += width) < columns);
  }

 private:
  static constexpr bool kElementwise = !Body::kHasRows && Body::kReduces == 0;
  static constexpr bool kStaged = kTransposes && kElementwise;
  using Strands = StrandRunner<Body>;
  using Cursor = Tracks<Body::kTracks>;

  static uint64_t read_param(const update::TaskView& view, int first) {
    return first < Body::kParams && first + warp_lane() < Body::kParams
               ? view.param(first + warp_lane())
               : 0;
  }

  [[nodiscard]] Cursor strand_steps() const {
    Cursor steps;
#pragma unroll
    for (int i = 0; i < Body::kTracks; ++i) steps.at[i] = view_.steps(update::kStrandSteps)[i];
    return steps;
  }

  void run_columns(int64_t first, int width) const {
    const int64_t column = first + (warp_lane() & (width - 1));
    const bool exists = column < task_.columns;
    Cursor start;
    view_.locate(exists ? column : 0, start);
    const Cursor steps = strand_steps();
    int reach = exists ? view_.reach(start) : 0;

    if constexpr (kElementwise) {
      const VectorRunner<Body> vectors{start, steps};
      if (width == 1 && vectors.suit()) {
        const int done = vectors.run(constants_, reach);
        if (done == reach) return;
        view_.advance(start, update::kStrandSteps, done);
        reach -= done;
      }
    }
    const Strands strands{view_, constants_};
    if constexpr (kStaged) {
      prefetch_untransposed<Body>(task_.transposed, start, steps, reach);
      if (task_.aligning != 0 && exists) reach = align_strand<Body>(view_, start);
      const TransposedOperands<Body> transposed{task_.transposed, start, steps, reach};
      Cursor staged_start = start;
      Cursor staged_steps = steps;
      transposed.load(staged_start, staged_steps);
      strands.run(staged_start, staged_steps, reach, task_.team, {});
      transposed.store();
    } else {
      const auto results = strands.run(start, steps, reach, task_.team, first_row(start));
      if (exists && warp_lane() < width) strands.store_results(results, start, -1);
    }
  }

  /// The warp searches together for its first thread's row, which the others' are usually near.
  [[nodiscard]] update::RowFollower first_row(const Cursor& start) const {
    if constexpr (Body::kHasRows) {
      const Rows& rows = view_(task_.rows)->rows;
      if (rows.offsets.data == nullptr || rows.count <= 1) return {};
      const int64_t place = __shfl_sync(kWholeWarp, start.at[Strands::kPlace], 0);
      const int64_t passed = partition_point(rows.count, TeamProbe<kWarp>{},
                                             [&](int64_t row) { return rows.start(row) <= place; });
      return update::RowFollower::before(rows, passed);
    } else {
      return {};
    }
  }

  void run_rows(int64_t unit) const {
    const update::TaskRows& task_rows = *view_(task_.rows);
    const int width = task_.unit_columns;
    const int64_t blocks = ceil_div(task_.columns, int64_t{width});
    const int64_t column = unit % blocks * width + (warp_lane() & (width - 1));
    const bool exists = column < task_.columns;
    const Strands strands{view_, constants_};
    RowDealer dealer(view_, unit / blocks, width);
    int team = 0;
    update::RowShare share{};
    while (dealer.deal(team, share)) {
      const Extent items = update::TaskRows::items(share.extent, task_rows.level);
      Cursor start;
      view_.locate(exists ? column : 0, start);
      view_.enter_row(start, share.row, items.start + share.first);
      const bool real = exists && share.length >= 0;
      const auto results = strands.run(start, strand_steps(), real ? share.length : 0, team,
                                       update::RowFollower::fixed(share.row, items));
      if (real && warp_lane() * team < kWarp)
        strands.store_results(results, start, task_rows.partial_slot(share, task_.columns, column));
    }
  }

  const update::TaskView& view_;
  const update::Task& task_;
  typename Body::Constants constants_;
};

/// Many operands, rows and reductions all need more registers.
template <class Body>
constexpr int resident_blocks() {
  if (Body::kFirstCounter > 12) return 2;
  if (Body::kFirstCounter > 6 || Body::kHasRows || Body::kReduces > 1) return kUpdateBlocks - 2;
  bool stores = false;
  Body::each_operand([&]<class Operand>(Operand) { stores |= Operand::kStored; });
  return stores && Body::kReduces > 0 ? kUpdateBlocks - 1 : kUpdateBlocks;
}

template <class... Bodies>
constexpr int update_blocks() {
  int blocks = kUpdateBlocks;
  ((blocks = lesser(blocks, resident_blocks<Bodies>())), ...);
  return blocks;
}

template <bool kTransposes, class... Bodies>
__global__ void __launch_bounds__(kUpdateThreads, update_blocks<Bodies...>())
    run_updates(const __grid_constant__ UpdateArguments arguments) {
  const int64_t unit = grid_thread_index() / kWarp;
  await_previous_kernel();
  if (unit >= arguments.stage.units) return;
  with_unit<Bodies...>(arguments, unit,
                       [&]<class Body>(Body*, const update::TaskView& view, int64_t own) {
                         UnitRunner<Body, kTransposes>(view).run(own);
                       });
}

}  // namespace serried::cuda
