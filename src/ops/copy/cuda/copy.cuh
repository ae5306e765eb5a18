// The one kernel behind cast, concat, split and the changes of layout. Each block takes a tile.
#pragma once

#include "ops/copy/cuda/arguments.h"
#include "ops/copy/cuda/panel.cuh"
#include "ops/copy/cuda/runs.cuh"
#include "ops/copy/cuda/short_runs.cuh"
#include "ops/copy/tuning.h"

namespace serried::cuda {

/// With `kShortRows`, warps move the rows of a tile that has many, each by itself.
template <class Cast, class Layout, bool kShortRows>
class RowTileCopy {
  using To = typename Cast::To;

 public:
  union Storage {
    ShortRuns<Cast> short_runs;
    typename RunMover<Cast>::Storage copying;
    typename RunMover<Fill<To>>::Storage filling;
  };

  /// Has a barrier.
  RowTileCopy(Storage& storage, const CopyArguments<Layout>& arguments, int64_t tile)
      : storage_(storage),
        arguments_(arguments),
        view_(arguments.view()),
        begin_(tile * view_.tiling.size),
        end_(lesser(begin_ + view_.tiling.size, arguments.path_length)),
        rows_(find_rows()) {}

  void run() const {
    if constexpr (kShortRows) {
      const bool by_warps = has_short_rows(rows_, view_.tiling.size, view_.tiling, kShortRowMean);
      if (!by_warps || __syncthreads_or(move_by_warps())) move_by_block(by_warps);
    } else {
      move_by_block(false);
    }
  }

 private:
  /// What the tile has of a row.
  struct Run {
    CopyRow row;
    int64_t first;
    int64_t end;

    [[nodiscard]] bool suits_warp() const {
      return end <= first || (end - first <= kLongestWarpRun && row.route.count == 0);
    }
  };

  static RowCursor* ends() {
    __shared__ RowCursor found[2];
    return found;
  }

  /// Two warps find the first row and the last.
  [[nodiscard]] int find_rows() const {
    if (block_warp() < 2) {
      const RowCursor found = arguments_.layout.locate(view_, block_warp() == 0 ? begin_ : end_ - 1,
                                                       TeamProbe<kWarp>{});
      if (warp_lane() == 0) ends()[block_warp()] = found;
    }
    __syncthreads();
    return rows_between(ends()[0], ends()[1], view_.tiling);
  }

  [[nodiscard]] Run own_run(int done) const {
    const int i = done + thread_index();
    const CopyRow row =
        i < rows_ ? arguments_.layout.row(view_, ends()[0], ends()[1], i) : CopyRow{};
    return {row, row.cut(begin_, sizeof(To)), row.cut(end_, sizeof(To))};
  }

  [[nodiscard]] typename Cast::Factor factor_of(const CopyRow& row) const {
    return row.length > 0 ? Cast::factor(arguments_.call.scales, row.member)
                          : typename Cast::Factor{};
  }

  /// Says whether the thread has left a run to the block.
  [[nodiscard]] bool move_by_warps() const {
    bool has_left = false;
#pragma unroll 1
    for (int done = 0; done + agreed_warp() * kWarp < rows_; done += kBlockThreads) {
      const Run run = own_run(done);
      has_left |= !run.suits_warp();
      const int64_t length = run.suits_warp() ? greater(run.end - run.first, 0L) : 0;
      storage_.short_runs.template move<kSame<Layout, Repacking>>(
          run.row, run.first, static_cast<int>(length), factor_of(run.row), arguments_.call);
    }
    return has_left;
  }

  void move_by_block(bool after_warps) const {
    const CopyCall& call = arguments_.call;
    const auto left_run = [&](int done) {
      Run run = own_run(done);
      if (after_warps && run.suits_warp()) run.end = 0;
      return run;
    };
#pragma unroll 1
    for (int done = 0; done < rows_; done += kBlockThreads) {
      const int runs = lesser(rows_ - done, kBlockThreads);
      const Run run = left_run(done);
      RunMover<Cast>(storage_.copying, runs, view_.table, call.rounding)
          .move(run.row, run.first, lesser(run.end, run.row.length), factor_of(run.row));

      if constexpr (kSame<Layout, Repacking>) {
        if (!arguments_.layout.fills) continue;
        // Describing the row again is cheaper than the registers to keep it in.
        const Run again = left_run(done);
        To value;
        memcpy(&value, &call.fill, sizeof value);
        RunMover<Fill<To>>(storage_.filling, runs, view_.table, call.rounding)
            .move(again.row, greater(again.first, again.row.length), again.end, value);
      }
    }
  }

  Storage& storage_;
  const CopyArguments<Layout>& arguments_;
  CopyView view_;
  int64_t begin_;
  int64_t end_;
  int rows_;
};

/// Only the kinds of tile that a plan has are compiled: panels would cost the others their shared
/// memory and their time to compile.
template <class Cast, class Layout, bool kShortRows, bool kRows, bool kJoins, bool kSplits>
__global__ __launch_bounds__(
    kBlockThreads,
    kJoins || kSplits
        ? kCopyPanelBlocks
        : kCopyRowBlocks) void copy_tiles(const __grid_constant__ CopyArguments<Layout> arguments) {
  struct Unused {};
  __shared__ union {
    Either<kRows, typename RowTileCopy<Cast, Layout, kShortRows>::Storage, Unused> rows;
    Either<kJoins || kSplits, PanelStorage, Unused> panel;
  } storage;

  await_previous_kernel();
  if constexpr (kJoins || kSplits) {
    if (!kRows || blockIdx.x < arguments.panels.tiles) {
      const PanelTile tile =
          arguments.panels.tile(arguments.view(), blockIdx.x, TeamProbe<kWarp>{});
      if (kJoins && (!kSplits || tile.joins)) {
        PanelMover<Cast, kJoins>(storage.panel, tile, arguments.call).move();
      } else {
        PanelMover<Cast, !kSplits>(storage.panel, tile, arguments.call).move();
      }
      return;
    }
  }
  if constexpr (kRows)
    RowTileCopy<Cast, Layout, kShortRows>(storage.rows, arguments,
                                          blockIdx.x - arguments.panels.tiles)
        .run();
}

}  // namespace serried::cuda
