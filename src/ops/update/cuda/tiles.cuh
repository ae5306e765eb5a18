// Updates over contiguous Ragged operands without features, whose code needs the rows. A block
// learns the row of each of a tile's places, and runs the code over all of them alike.
// Contributions wait in shared memory for the reduction's own folds.
#pragma once

#include "ops/reduce/cuda/tile_folds.cuh"
#include "ops/update/cuda/arguments.h"
#include "ops/update/cuda/strand.cuh"
#include "rows/cuda/owners.cuh"
#include "rows/cuda/staged_loader.cuh"

namespace serried::cuda {

using UpdateOwners = PlaceOwners<kUpdateTilePlaces>;
using UpdatePlan = TilePlan<kUpdateTuning.block_tiling.size>;

struct UpdateStorage {
  UpdateOwners owners;
  UpdatePlan plan;
  Cut cuts[kBlockThreads / kWarp];
};

/// What a block needs of its task. It waits in shared memory, to leave the registers to the loops.
template <class Body>
struct TileTask {
  Rows rows;
  Tracks<Body::kTracks> origins;
  int64_t result_step;
  int64_t partials;  ///< Where the results of chunks go.
  int64_t* long_rows;
  DType result_dtype;

  void read(const update::TaskView& view) {
    rows = view(view.task.rows)->rows;
    view.locate(0, origins);
    if constexpr (Body::kReduces > 0) {
      result_step = view.steps(update::kRowSteps)[Body::kOperands];
      partials = view.partials(0);
      long_rows = view.long_rows();
      result_dtype = view(view.task.outputs)->dtype;
    }
  }
};

/// A reducer as a fold, whose results go where the task says.
template <class Body, class Reduce>
struct RowResults {
  using Reducer = typename Reduce::Reducer;
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;

  const TileTask<Body>& task;

  static State identity() { return Reducer::identity(); }
  static State step(State state, Value x, int64_t /*index*/) { return Reducer::step(state, x, 0); }
  static State combine(State a, State b) { return Reducer::combine(a, b); }

  void store_row(State state, int64_t row, int /*length*/, int64_t /*feature*/) const {
    const int64_t address = task.origins.at[Reduce::kTrack] + row * task.result_step;
    const Value result = Reducer::finish(state, 0);
    if (task.result_dtype == kDTypeOf<Value>) return store_element(address, result);
    update::store_output(address, result, task.result_dtype);
  }

  void store_chunk(State state, const Piece& piece, int64_t /*feature*/) const {
    const int64_t slot = first_slot(piece.extent) + piece.index / kChunk;
    store_global(task.partials + slot * int64_t{sizeof(Value)}, Reducer::finish(state, 0));
    const int64_t first = piece.extent.start + piece.index;
    if (const int64_t probe = chunk_count(first); probe * kChunk < first + piece.length)
      task.long_rows[probe] = piece.row;
  }
};

template <class Body>
class TileUpdate {
 public:
  /// Needs a barrier before any other call.
  TileUpdate(const update::TaskView& view, TileTask<Body>& task, UpdateStorage& storage)
      : task_(task),
        constants_(view, [&](int i) { return view.param(i); }),
        owners_(storage.owners),
        plan_(storage.plan) {
    if (thread_index() == kBlockThreads - 1) task.read(view);
  }

  /// Brings the tile's elements into the cache while the block reads its offsets. Doing that a tile
  /// earlier is slower.
  void prefetch_elements(const Tile& tile) const {
    Body::each_operand([&]<class Operand>(Operand) {
      constexpr int kBytes = sizeof(typename Operand::Stored);
      if (!Operand::kLoaded) return;
      const int64_t first = Operand::kPerRow ? tile.first_row : tile.first_value;
      prefetch_span(task_.origins.at[Operand::kTrack] + first * kBytes,
                    (Operand::kPerRow ? tile.rows : tile.values) * kBytes);
    });
  }

  /// The owners and the plan are clear, and a barrier has passed.
  void run(const Tile& tile) const {
    if constexpr (Body::kReduces == 0) run_between(tile, 0, tile.values);
    Body::each_reduce([&]<class Reduce>(Reduce) {
      using Value = typename Reduce::Value;
      constexpr int kBytes = update_storage_bytes(sizeof(Value));
      const StagedValues<Value, 1> staged(&dynamic_storage<char>(), kBytes, tile);
      plan_.fill(task_.rows, tile, staged.extents());
      if constexpr (kFollowsRows) owners_.fill(task_.rows, tile);
      map(tile, 0, tile.values,
          [&](int place, const auto& given) { staged.values()[place] = get<Reduce>(given); });
      __syncthreads();
      const RowResults<Body, Reduce> results{task_};
      fold_tile(results, results, staged, plan_, tile, {});
    });
  }

  /// For a body without a reduction.
  void run_between(const Tile& tile, int begin, int end) const {
    owners_.fill(task_.rows, tile);
    map(tile, begin, end, [](int /*place*/, const auto& /*given*/) {});
  }

 private:
  static constexpr int kAtOnce = lesser(elements_at_once<Body>(4), kUpdateTileElements);
  static constexpr bool kFollowsRows = Body::kReadsPerRow || Body::kAsksPosition;

  /// Calls `contribute(place, contributions)` for each of the thread's places.
  template <class Contribute>
  void map(const Tile& tile, int begin, int end, Contribute contribute) const {
    const int64_t first_row = UpdateOwners::first_row(tile);
    Tracks<Body::kTracks> starts;
    Body::each_operand([&]<class Operand>(Operand) {
      const int64_t first =
          Operand::kPerRow ? first_row : tile.first_value + begin + thread_index();
      starts[Operand::kTrack] =
          task_.origins.at[Operand::kTrack] + first * int64_t{sizeof(typename Operand::Stored)};
    });
#pragma unroll 1
    for (int first = begin + thread_index(); first < end; first += kAtOnce * kBlockThreads) {
      const auto address = [&]<class Operand>(Operand, int n) {
        const uint32_t number =
            Operand::kPerRow ? owners_[first + n * kBlockThreads] : n * kBlockThreads;
        return starts[Operand::kTrack] + number * uint32_t{sizeof(typename Operand::Stored)};
      };
      typename Body::Elements elements[kAtOnce] = {};
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        if (n > 0 && first + n * kBlockThreads >= end) continue;
        Body::each_operand([&]<class Operand>(Operand operand) {
          if constexpr (Operand::kLoaded)
            get<Operand>(elements[n]) = load_element<typename Operand::Stored>(address(operand, n));
        });
      }
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        const int place = first + n * kBlockThreads;
        if (place >= end) break;
        update::Position position{tile.first_value + place, 0, 0, 0};
        if constexpr (Body::kAsksPosition) {
          position.row = first_row + owners_[place];
          const Extent extent = task_.rows.extent(position.row);
          position.place = position.index - extent.start;
          position.length = extent.length;
        }
        contribute(place, Body::apply(elements[n], constants_, position));
        Body::each_operand([&]<class Operand>(Operand operand) {
          if constexpr (Operand::kStored)
            store_element(address(operand, n), get<Operand>(elements[n]));
        });
      }
      Body::each_operand([&]<class Operand>(Operand) {
        if constexpr (!Operand::kPerRow)
          starts[Operand::kTrack] += kAtOnce * kBlockThreads * sizeof(typename Operand::Stored);
      });
    }
  }

  const TileTask<Body>& task_;
  typename Body::Constants constants_;
  UpdateOwners& owners_;
  UpdatePlan& plan_;
};

/// A unit is a few neighbouring tiles, whose ends the warps search for side by side. Calls
/// `visit(tile, its number)`, after a barrier and with the owners and the plan clear.
template <class Visit>
void for_own_tiles(const update::TaskView& view, int64_t unit, UpdateStorage& storage,
                   Visit visit) {
  constexpr Tiling kTiling = kUpdateTuning.block_tiling;
  const int tiles = view.task.unit_columns;
  if (block_warp() <= tiles) {
    const Cut cut = find_cut(view(view.task.rows)->rows, kTiling,
                             (unit * tiles + block_warp()) * kTiling.size, TeamProbe<kWarp>{});
    if (warp_lane() == 0) storage.cuts[block_warp()] = cut;
  }
#pragma unroll 1
  for (int i = 0; i < tiles; ++i) {
    if (i > 0) __syncthreads();
    storage.owners.clear();
    storage.plan.clear();
    __syncthreads();
    Tile tile(storage.cuts[i], storage.cuts[i + 1], kTiling);
    tile.values = lesser(tile.values, kUpdateTilePlaces);
    visit(tile, unit * tiles + i);
  }
}

template <class... Bodies>
__global__ void __launch_bounds__(kBlockThreads, kUpdateTileBlocks)
    update_tiles(const __grid_constant__ UpdateArguments arguments) {
  __shared__ UpdateStorage storage;
  await_previous_kernel();
  with_unit<Bodies...>(arguments, blockIdx.x,
                       [&]<class Body>(Body*, const update::TaskView& view, int64_t unit) {
                         __shared__ TileTask<Body> task;
                         const TileUpdate<Body> update(view, task, storage);
                         for_own_tiles(view, unit, storage, [&](const Tile& tile, int64_t) {
                           update.prefetch_elements(tile);
                           update.run(tile);
                         });
                       });
}

}  // namespace serried::cuda
