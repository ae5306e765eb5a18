// The one kernel behind cast, concat, split and the changes of layout. Each block takes a tile.
#pragma once

#include "ops/copy/cuda/arguments.h"
#include "ops/copy/cuda/panel.cuh"
#include "ops/copy/cuda/runs.cuh"
#include "ops/copy/tuning.h"

namespace serried::cuda {

template <class Cast>
union RowTileStorage {
  typename RunMover<Cast>::Storage copying;
  typename RunMover<Fill<typename Cast::To>>::Storage filling;
};

template <class Cast, class Layout>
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

#pragma unroll 1
  for (int done = 0; done < rows; done += kBlockThreads) {
    const int runs = lesser(rows - done, kBlockThreads);
    const auto own_row = [&] {
      return thread_index() < runs
                 ? arguments.layout.row(view, ends[0], ends[1], done + thread_index())
                 : CopyRow{};
    };
    const CopyRow row = own_row();
    const auto factor =
        row.length > 0 ? Cast::factor(call.scales, row.member) : typename Cast::Factor{};
    RunMover<Cast>(storage.copying, runs, view.table, call.rounding)
        .move(row, row.cut(begin, sizeof(To)), lesser(row.cut(end, sizeof(To)), row.length),
              factor);

    if constexpr (kSame<Layout, Repacking>) {
      if (!arguments.layout.fills) continue;
      // Describing the row again is cheaper than the registers to keep it in.
      const CopyRow again = own_row();
      To value;
      memcpy(&value, &call.fill, sizeof value);
      RunMover<Fill<To>>(storage.filling, runs, view.table, call.rounding)
          .move(again, greater(again.cut(begin, sizeof(To)), again.length),
                again.cut(end, sizeof(To)), value);
    }
  }
}

/// Only the kinds of tile that a plan has are compiled: panels would cost the others their shared
/// memory and their time to compile.
template <class Cast, class Layout, bool kRows, bool kJoins, bool kSplits>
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
    copy_row_tile<Cast>(storage.rows, arguments, blockIdx.x - arguments.panels.tiles);
}

}  // namespace serried::cuda
