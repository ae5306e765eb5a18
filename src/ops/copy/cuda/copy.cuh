// The one kernel behind cast, concat, split and the changes of layout. Each block takes a tile.
#pragma once

#include "ops/copy/cuda/arguments.h"
#include "ops/copy/cuda/panel.cuh"
#include "ops/copy/cuda/runs.cuh"
#include "ops/copy/cuda/short_runs.cuh"
#include "ops/copy/tuning.h"

namespace serried::cuda {

template <class Cast>
union RowTileStorage {
  ShortRuns<Cast> short_runs;
  typename RunMover<Cast>::Storage copying;
  typename RunMover<Fill<typename Cast::To>>::Storage filling;
};

/// With `kShortRows`, the warps of a tile that has many rows first move all that they can, each by
/// itself.
template <class Cast, bool kShortRows, class Layout>
void copy_row_tile(RowTileStorage<Cast>& storage, const CopyArguments<Layout>& arguments,
                   int64_t tile) {
  using To = typename Cast::To;
  const CopyView view = arguments.view();
  const CopyCall& call = arguments.call;
  const int64_t begin = tile * view.tiling.size;
  const int64_t end = lesser(begin + view.tiling.size, arguments.path_length);

  // Two warps find the first row and the last.
  __shared__ RowCursor ends[2];
  if (const int warp = thread_index() / kWarp; warp < 2) {
    const RowCursor found =
        arguments.layout.locate(view, warp == 0 ? begin : end - 1, TeamProbe<kWarp>{});
    if (warp_lane() == 0) ends[warp] = found;
  }
  __syncthreads();
  const int rows = rows_between(ends[0], ends[1], view.tiling);

  const auto own_row = [&](int done) {
    return thread_index() < lesser(rows - done, kBlockThreads)
               ? arguments.layout.row(view, ends[0], ends[1], done + thread_index())
               : CopyRow{};
  };
  const auto factor_of = [&](const CopyRow& row) {
    return row.length > 0 ? Cast::factor(call.scales, row.member) : typename Cast::Factor{};
  };
  const auto length_of = [&](const CopyRow& row) {
    return greater(row.cut(end, sizeof(To)) - row.cut(begin, sizeof(To)), 0L);
  };
  const auto suits_warp = [&](const CopyRow& row) {
    return length_of(row) <= (row.route.count == 0 ? kLongestWarpRun : 0);
  };

  const bool by_warps =
      kShortRows && has_short_rows(rows, view.tiling.size, view.tiling, kShortRowMean);
  if constexpr (kShortRows) {
    bool has_left = !by_warps;
#pragma unroll 1
    for (int done = 0; by_warps && done + agreed_warp() * kWarp < rows; done += kBlockThreads) {
      const CopyRow row = own_row(done);
      has_left |= !suits_warp(row);
      storage.short_runs.template move<kSame<Layout, Repacking>>(
          row, row.cut(begin, sizeof(To)), suits_warp(row) ? static_cast<int>(length_of(row)) : 0,
          factor_of(row), call);
    }
    if (!__syncthreads_or(has_left)) return;
  }
  const auto end_of = [&](const CopyRow& row) {
    return by_warps && suits_warp(row) ? 0 : row.cut(end, sizeof(To));
  };

#pragma unroll 1
  for (int done = 0; done < rows; done += kBlockThreads) {
    const int runs = lesser(rows - done, kBlockThreads);
    const CopyRow row = own_row(done);
    const auto factor = factor_of(row);
    RunMover<Cast>(storage.copying, runs, view.table, call.rounding)
        .move(row, row.cut(begin, sizeof(To)), lesser(end_of(row), row.length), factor);

    if constexpr (kSame<Layout, Repacking>) {
      if (!arguments.layout.fills) continue;
      // Describing the row again is cheaper than the registers to keep it in.
      const CopyRow again = own_row(done);
      To value;
      memcpy(&value, &call.fill, sizeof value);
      RunMover<Fill<To>>(storage.filling, runs, view.table, call.rounding)
          .move(again, greater(again.cut(begin, sizeof(To)), again.length), end_of(again), value);
    }
  }
}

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
    Either<kRows, RowTileStorage<Cast>, Unused> rows;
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
    copy_row_tile<Cast, kShortRows>(storage.rows, arguments, blockIdx.x - arguments.panels.tiles);
}

}  // namespace serried::cuda
