// The kernel of custom updates. It is compiled for all bodies of a job or a group, and each warp
// finds the task of its own unit.
#pragma once

#include "ops/update/cuda/arguments.h"
#include "ops/update/cuda/dealer.cuh"
#include "ops/update/cuda/transpose.cuh"
#include "ops/update/cuda/vectors.cuh"
#include "ops/update/task.h"
#include "ops/update/tuning.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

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
    if constexpr (Body::kChooses) return run_rows(unit);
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
    RowDealer<Either<Body::kChooses, ChosenShares, TileShares>, (Body::kReduces > 0)> dealer(
        view_, unit / blocks, width);
    int team = 0;
    update::RowShare share{};
    while (dealer.deal(team, share)) {
      const Extent items = update::TaskRows::items(share.extent, task_rows.level);
      Cursor start;
      view_.locate(exists ? column : 0, start);
      view_.enter_row(start, share.row, items.start + share.first);
      const bool real = exists && share.length >= 0;
      auto follower = update::RowFollower::fixed(share.row, items);
      if (Body::kChooses && real) follower = view_.enter_choice(start, share);
      const auto results =
          strands.run(start, strand_steps(), real ? share.length : 0, team, follower);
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
  const bool follows_rows = Body::kHasRows && (!Body::kChooses || Body::kReduces > 0);
  if (Body::kFirstCounter > 6 || follows_rows || Body::kReduces > 1) return kUpdateBlocks - 2;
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
