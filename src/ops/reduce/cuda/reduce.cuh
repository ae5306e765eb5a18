// The two kernels of a reduction. reduce_tiles finishes every row of up to one chunk, and leaves
// the chunk results of longer rows. reduce_finish joins those, with a thread for each window and
// feature.
#pragma once

#include "ops/reduce/cuda/arguments.h"
#include "ops/reduce/cuda/fold.cuh"
#include "ops/reduce/tuning.h"
#include "rows/cuda/direct_loader.cuh"
#include "rows/cuda/locate_tile.cuh"
#include "rows/cuda/staged_loader.cuh"
#include "rows/cuda/tile_plan.cuh"

namespace serried::cuda {

/// One block's work once its tile is planned. A job is one row or piece in one panel of features.
template <class Loader, class PassType, bool kPlain>
struct TileReduction {
  static constexpr int kWidth = Loader::kWidth;
  static constexpr int kFeatures = Loader::kFeatures;
  static constexpr bool kPanels = kWidth * kFeatures > 1;
  using Fold = EachFeature<PassType, kFeatures>;
  using State = typename Fold::State;
  static constexpr bool kMayFinish = finishes_single_tile(kPanels, sizeof(State));

  const ReduceArguments& arguments;
  Fold fold;
  const Tile& tile;
  const Loader& loader;
  const TilePlan<Loader::kTileSize>& plan;
  int64_t tile_index;
  int64_t first_panel;

  void reduce_pieces() const {
    for_each_job<kLanes>(plan.piece_count(), [&](int number, int64_t panel, bool real) {
      const Piece piece = plan.piece(number);
      const int length = real ? piece.length : 0;
      const auto read =
          loader.reader(piece.row, piece.extent.start, piece.index, own_feature(panel));
      const int lane = thread_index() / kWidth % kLanes;
      // The last chunk of a row may be short enough to go left to right.
      const bool serial = piece.length <= kLanes;
      State state = serial
                        ? fold_serial<1>(fold, read, length, piece.index)
                        : fold_lanes<kLanes, Loader::kLoads>(fold, read, length, piece.index, lane);
      state = gather_lanes(state);
      if (!serial) state = halve<kLanes>(fold, state);
      if (real && warp_lane() == 0) {
        const int column = thread_index() / kWarp % kWidth;
        store_piece(state, piece, (panel * kWidth + column) * kFeatures);
      }
    });
  }

  void reduce_medium_rows() const {
    constexpr int kTeam = lesser(kMediumTeam, kWarp / kWidth);
    for_each_job<kTeam, true>(plan.medium_rows.size(), [&](int number, int64_t panel, bool real) {
      const int i = plan.medium_rows.items[number];
      const int length = real ? loader.extents()[i].length : 0;
      const int member = thread_index() / kWidth % kTeam;
      const auto read = row_reader(i, panel);
      // A small team takes its lanes in two turns, which halves the registers that it needs.
      constexpr int kTurns = kMediumTeam / kTeam;
      static_assert(kTurns <= 2);
      State state;
#pragma unroll 1
      for (int turn = 0; turn < kTurns; ++turn) {
        const State part =
            fold_lanes<kMediumTeam, Loader::kLoads>(fold, read, length, 0, member + turn * kTeam);
        state = turn == 0 ? part : fold.combine(state, part);
      }
      state = halve<kTeam, kWidth>(fold, state);
      if (real && member == 0) store_row(state, tile.first_row + i, length, own_feature(panel));
    });
  }

  /// Reduces the tiny rows, which need no list, and then the listed short ones.
  void reduce_short_rows() const {
    const int standing = kPanels ? tile.rows : ceil_div(tile.rows, kWarp) * kWarp;
    for_each_job<1>(standing + plan.short_rows.size(), [&](int number, int64_t panel, bool real) {
      const bool listed = number >= standing;
      const int i =
          listed ? plan.short_rows.items[number - standing] : lesser(number, tile.rows - 1);
      const int length = loader.extents()[i].length;
      real = real && (listed || (number < tile.rows && length <= kTinyRow));
      const bool collide = Loader::rows_collide(real ? length : 0);
      if (!real) return;
      const auto read = row_reader(i, panel);
      const State state = collide ? fold_serial<4, true>(fold, read, length, 0,
                                                         length > 0 ? warp_lane() / 2 % 8 : 0)
                                  : fold_serial<Loader::kSerialLoads>(fold, read, length, 0);
      store_row(state, tile.first_row + i, length, own_feature(panel));
    });
  }

  /// A call of a single tile has no second kernel: its chunk results stay in shared memory.
  [[nodiscard]] bool finishes_long_rows() const {
    return kMayFinish && arguments.handover.states == nullptr && gridDim.x == 1;
  }

  void finish_long_rows() const {
    __syncthreads();
    if (thread_index() >= plan.piece_count()) return;
    const Piece piece = plan.piece(thread_index());
    const Extent row = piece.extent;
    if (row.length <= kChunk || piece.index != 0) return;
    const State* states = own_slots() + first_slot(row);
    State state = fold.identity();
#pragma unroll 1
    for (int chunk = 0; chunk < chunk_count(row.length); ++chunk)
      state = fold.combine(state, states[chunk]);
    store_row(state, piece.row, static_cast<int>(row.length), 0);
  }

 private:
  static State* own_slots() {
    static_assert(Loader::kTileSize <= kLanes * kChunk, "its chunks go left to right");
    __shared__ State slots[kMayFinish ? 2 * Loader::kTileSize / kChunk : 1];
    return slots;
  }

  /// Deals out jobs to teams of `kTeam * kWidth` threads. Threads that shuffle or meet at barriers
  /// must loop together, so a team with no job left gets job 0 with `real` false.
  /// `kFromLast` starts with the last warp, which the other jobs reach last.
  template <int kTeam, bool kFromLast = false, class Run>
  void for_each_job(int count, Run run) const {
    constexpr int kTeamThreads = kTeam * kWidth;
    constexpr int kTogether = kTeamThreads > kWarp ? kBlockThreads : kWarp;
    const int shift = kPanels ? arguments.panel_shift : 0;
    const int jobs = count << shift;
    const int warp = kFromLast ? kBlockThreads / kWarp - 1 - agreed_warp() : agreed_warp();
#pragma unroll 1
    for (int first = kTogether > kWarp ? 0 : warp * (kWarp / kTeamThreads); first < jobs;
         first += kBlockThreads / kTeamThreads) {
      const int job = first + thread_index() % kTogether / kTeamThreads;
      const int64_t panel = first_panel + (job & ((1 << shift) - 1));
      const bool real =
          job < jobs && (!kPanels || panel * kWidth * kFeatures < arguments.source.features);
      run(job < jobs ? job >> shift : 0, panel, real);
    }
  }

  static int64_t own_feature(int64_t panel) {
    return (panel * kWidth + thread_index() % kWidth) * kFeatures;
  }

  [[nodiscard]] auto row_reader(int i, int64_t panel) const {
    return loader.reader(tile.first_row + i, tile.first_value + loader.extents()[i].begin, 0,
                         own_feature(panel));
  }

  /// A team loads with features side by side. This gives each of its warps all lanes of one column.
  static State gather_lanes(const State& state) {
    if constexpr (kWidth == 1) {
      return state;
    } else {
      constexpr int kAtOnce = 8;  // words, so that a state of any size fits
      __shared__ uint32_t exchange[kAtOnce][kBlockThreads];
      const int warp = thread_index() / kWarp;
      const int from = warp / kWidth * kWidth * kWarp + warp_lane() * kWidth + warp % kWidth;
      constexpr int kWords = sizeof(State) / 4;
      auto words = bit_cast<Words<State>>(state);
#pragma unroll
      for (int first = 0; first < kWords; first += kAtOnce) {
        __syncthreads();
#pragma unroll
        for (int i = first; i < lesser(first + kAtOnce, kWords); ++i)
          exchange[i - first][thread_index()] = words.at[i];
        __syncthreads();
#pragma unroll
        for (int i = first; i < lesser(first + kAtOnce, kWords); ++i)
          words.at[i] = exchange[i - first][from];
      }
      return bit_cast<State>(words);
    }
  }

  template <class Store>
  void for_each_feature(const State& state, int64_t first, Store store) const {
#pragma unroll
    for (int f = 0; f < kFeatures; ++f) {
      if (!kPanels || first + f < arguments.source.features) store(state.at[f], first + f);
    }
  }

  void store_row(const State& state, int64_t row, int length, int64_t first_feature) const {
    for_each_feature(state, first_feature, [&](const auto& own, int64_t feature) {
      fold.pass.template store<typename Loader::Element, kPlain>(own, arguments.source, row, length,
                                                                 feature);
    });
  }

  void announce(const Piece& piece) const {
    const Tiling tiling = arguments.tiling;
    const int64_t position =
        tiling.position(piece.row, piece.extent.start + piece.index) - tile_index * tiling.size;
    if (position < 0 || position >= tiling.size) return;  // only with bad offsets
    arguments.handover.windows_of(tile_index)[position / kChunk] = piece.row;
  }

  void store_piece(const State& state, const Piece& piece, int64_t first_feature) const {
    const Extent row = piece.extent;
    if (row.length <= kChunk) return store_row(state, piece.row, piece.length, first_feature);
    const Handover& handover = arguments.handover;

    const int64_t number = first_slot(row) + piece.index / kChunk;
    if (finishes_long_rows()) {
      own_slots()[number] = state;
      return;
    }
    if (first_feature == 0 && announces_group(piece.index, row)) announce(piece);
    auto* slot = static_cast<typename PassType::State*>(handover.states) + number;
    for_each_feature(state, first_feature, [&](const auto& own, int64_t feature) {
      slot[feature * handover.slots] = own;
      if (piece.index == kGroupValues) handover.groups_done[handover.counter_of(feature, row)] = 0;
    });
  }
};

template <class Loader, class PassType, bool kPlain>
__global__ void __launch_bounds__(kBlockThreads, least_blocks(Loader::kLeastBlocks,
                                                              Loader::kFeatures *
                                                                  sizeof(typename PassType::State)))
    reduce_tiles(const __grid_constant__ ReduceArguments arguments,
                 const __grid_constant__ Targets<PassType::kCount> targets) {
  using Reduction = TileReduction<Loader, PassType, kPlain>;
  __shared__ TilePlan<Loader::kTileSize> plan;

  const Rows& rows = arguments.source.rows;
  const Tiling tiling = arguments.tiling;
  const Handover& handover = arguments.handover;
  const uint32_t blocks_per_tile = Reduction::kPanels ? arguments.blocks_per_tile : 1;
  const int64_t tile_index = blockIdx.x / blocks_per_tile;
  const int64_t first_panel = int64_t{blockIdx.x % blocks_per_tile} << arguments.panel_shift;

  // Find the tile. Its first block marks its windows as empty.
  await_previous_kernel();
  if (first_panel == 0 && thread_index() < handover.windows_per_tile)
    handover.windows_of(tile_index)[thread_index()] = -1;
  plan.clear();
  const Tile tile = locate_tile(rows, tiling, arguments.cuts, tile_index);

  // Plan while the values are on their way.
  const Loader loader(arguments.source, tile);
  plan.fill(rows, tile, loader.extents());
  loader.await();

  // The largest jobs go first, so that the small ones fill the gaps.
  const Reduction reduction{arguments,  {PassType(targets.at)}, tile, loader, plan, tile_index,
                            first_panel};
  reduction.reduce_pieces();
  reduction.reduce_medium_rows();
  reduction.reduce_short_rows();
  if (reduction.finishes_long_rows()) reduction.finish_long_rows();
}

template <class Element, class PassType, bool kPlain>
struct Finishing {
  using State = typename PassType::State;
  static constexpr int kLoads = greater<int>(kFinishLoadedBytes / sizeof(State), 1);

  const ReduceArguments& arguments;
  OverStates<PassType> fold;

  [[nodiscard]] State* states_of(int64_t feature, Extent row) const {
    const Handover& handover = arguments.handover;
    return static_cast<State*>(handover.states) + feature * handover.slots + first_slot(row);
  }

  /// Joins group `group` of `count` states. The warp's first thread gets the result.
  [[nodiscard]] State fold_group(const State* states, int64_t count, int64_t group) const {
    states += group * kChunk;
    const auto length = static_cast<int>(lesser(count - group * kChunk, int64_t{kChunk}));
    return fold_by_warp<4, kLoads>(fold, [=](int i) { return states[i]; }, length, 0);
  }

  void store(const State& state, int64_t row, Extent extent, int64_t feature) const {
    fold.template store<Element, kPlain>(state, arguments.source, row, extent.length, feature);
  }

  /// Joins the group announced in `window`. The warp that does a row's last group finishes the row.
  void finish_group(int64_t row, int64_t window, int64_t feature) const {
    const Handover& handover = arguments.handover;
    const Extent extent = arguments.source.rows.extent(row);
    const int64_t into_row =
        window * handover.window_size - arguments.tiling.position(row, extent.start);
    int64_t group = (into_row + 2 * kChunk) / kGroupValues;
    int64_t count = chunk_count(extent.length);
    if (group < 0 || group >= chunk_count(count)) return;  // only with bad offsets
    State* states = states_of(feature, extent);

    // Each round's results follow its inputs. Warps share the first round; one warp does the
    // others.
#pragma unroll 1
    for (bool shared_round = true;;) {
      const State state = fold_group(states, count, group);
      const int64_t groups = chunk_count(count);
      if (groups == 1) {
        if (warp_lane() == 0) store(state, row, extent, feature);
        return;
      }
      if (warp_lane() == 0) states[count + group] = state;
      if (shared_round &&
          count_done(handover.groups_done[handover.counter_of(feature, extent)]) != groups)
        return;
      __syncwarp();
      if (shared_round || ++group == groups) {
        states += count;
        count = groups;
        group = 0;
        shared_round = false;
      }
    }
  }

  /// Publishes the first thread's result, and makes those that were counted earlier visible.
  static uint32_t count_done(uint32_t& counter) {
    uint32_t done = 0;
    if (warp_lane() == 0) {
      __threadfence();
      done = atomicAdd(&counter, 1) + 1;
      __threadfence();
    }
    return __shfl_sync(kWholeWarp, done, 0);
  }
};

template <class Element, class PassType, bool kPlain>
__global__ void __launch_bounds__(kBlockThreads,
                                  least_blocks(kFinishBlocks, 2 * sizeof(typename PassType::State)))
    reduce_finish(const __grid_constant__ ReduceArguments arguments,
                  const __grid_constant__ Targets<PassType::kCount> targets) {
  using Work = Finishing<Element, PassType, kPlain>;
  const Work finishing{arguments, OverStates<PassType>(targets.at)};
  const int64_t feature = arguments.handover.by_windows.divide(grid_thread_index());
  const int64_t window = grid_thread_index() - feature * arguments.handover.windows;
  await_previous_kernel();
  const int64_t row =
      feature < arguments.source.features ? arguments.handover.announced_rows[window] : -1;

  // A thread finishes a row of a few chunks alone.
  const Extent extent = row >= 0 ? arguments.source.rows.extent(row) : Extent{0, 0};
  const int64_t chunks = chunk_count(extent.length);
  if (row >= 0 && chunks <= kLanes) {
    const auto* states = finishing.states_of(feature, extent);
    finishing.store(
        fold_serial<Work::kLoads>(
            finishing.fold, [=](int i) { return states[i]; }, static_cast<int>(chunks), 0),
        row, extent, feature);
  }

  // Larger groups take the warp. They span as many windows as it has threads, so it has few.
  for (unsigned large = __ballot_sync(kWholeWarp, chunks > kLanes); large != 0;
       large &= large - 1) {
    const int owner = __ffs(static_cast<int>(large)) - 1;
    finishing.finish_group(__shfl_sync(kWholeWarp, row, owner),
                           __shfl_sync(kWholeWarp, window, owner),
                           __shfl_sync(kWholeWarp, feature, owner));
  }
}

}  // namespace serried::cuda
