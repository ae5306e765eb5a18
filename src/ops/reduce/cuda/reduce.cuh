// The two kernels of a reduction. reduce_tiles finishes every row of up to one chunk, and leaves
// the chunk results of longer rows. reduce_finish joins those, with a thread for each window and
// feature.
#pragma once

#include "ops/reduce/cuda/arguments.h"
#include "ops/reduce/cuda/pass.cuh"
#include "ops/reduce/cuda/refold.cuh"
#include "ops/reduce/tuning.h"
#include "rows/cuda/direct_loader.cuh"
#include "rows/cuda/gathered_loader.cuh"
#include "rows/cuda/indexed_loader.cuh"
#include "rows/cuda/locate_tile.cuh"
#include "rows/cuda/staged_loader.cuh"
#include "rows/cuda/tile_plan.cuh"

namespace serried::cuda {

/// Stores the results of rows, and hands those of chunks over to reduce_finish.
template <class Loader, class PassType, bool kPlain>
struct ReduceSink {
  using State = typename PassType::State;
  using OfChunks = typename PassType::OfChunks;
  using ChunkState = typename OfChunks::State;
  static constexpr bool kPanels = Loader::kWidth * Loader::kFeatures > 1;
  static constexpr bool kMayFinish = finishes_single_tile(kPanels, sizeof(ChunkState));

  const ReduceArguments& arguments;
  PassType pass;
  OfChunks of_chunks;
  int64_t tile_index;

  /// Whether the block has stored an unsound state. A register for that would spill.
  static int& saw_unsound() {
    __shared__ int flag;
    return flag;
  }

  void store_row(const State& state, int64_t row, int length, int64_t feature) const {
    note(pass.is_sound(state));
    pass.template store<typename Loader::Element, kPlain>(state, arguments.source, row, length,
                                                          feature);
  }

  /// Gives false, and does nothing, unless the results are one packet. Stored one by one, each
  /// would fill only a part of its sector.
  template <int kCount>
    requires(kPlain && Loader::kLoadsPackets && PassType::kCount == 1 && kCount > 1 &&
             (kCount & (kCount - 1)) == 0)
  [[nodiscard]] bool store_packet(const State (&states)[kCount], int64_t row, int length,
                                  int64_t first_feature) const {
    if (!arguments.stores_packets) return false;
    bool are_sound = true;
#pragma unroll
    for (const State& state : states) are_sound &= pass.is_sound(state);
    note(are_sound);
    store_plain<typename Loader::Element, kCount>(pass.reducer, states, length, pass.target, row,
                                                  first_feature);
    return true;
  }

  void store_chunk(const State& state, const Piece& piece, int64_t feature) const {
    note(pass.is_sound(state));
    hand_over(pass.as_in_range(state), piece, feature);
    if (finishes_long_rows()) return;
    const Extent row = piece.extent;
    const Handover& handover = arguments.handover;
    if (feature == 0 && announces_group(piece.index, row)) announce(piece);
    if (piece.index == kGroupValues) handover.groups_done[handover.counter_of(feature, row)] = 0;
  }

  /// Overwrites what store_row() or store_chunk() has stored.
  void store_again(const ChunkState& state, const Piece& piece, int64_t feature) const {
    if (piece.extent.length > kChunk) return hand_over(state, piece, feature);
    store_whole_row(state, piece, feature);
  }

  /// A call of a single tile has no second kernel: its chunk results stay in shared memory.
  [[nodiscard]] bool finishes_long_rows() const {
    return kMayFinish && arguments.handover.states == nullptr && gridDim.x == 1;
  }

  void finish_long_rows(const TilePlan<Loader::kTileSize>& plan) const {
    __syncthreads();
    if (thread_index() >= plan.piece_count()) return;
    const Piece piece = plan.piece(thread_index());
    const Extent row = piece.extent;
    if (row.length <= kChunk || piece.index != 0) return;
    const ChunkState* states = own_slots() + first_slot(row);
    ChunkState state = of_chunks.identity();
#pragma unroll 1
    for (int chunk = 0; chunk < chunk_count(row.length); ++chunk)
      state = of_chunks.combine(state, states[chunk]);
    store_whole_row(state, piece, 0);
  }

 private:
  static void note(bool is_sound) {
    if (!is_sound) atomicExch(&saw_unsound(), 1);
  }

  void store_whole_row(const ChunkState& state, const Piece& piece, int64_t feature) const {
    of_chunks.template store<typename Loader::Element, kPlain>(state, arguments.source, piece.row,
                                                               piece.extent.length, feature);
  }

  void hand_over(const ChunkState& state, const Piece& piece, int64_t feature) const {
    const Handover& handover = arguments.handover;
    const int64_t slot = first_slot(piece.extent) + piece.index / kChunk;
    if (finishes_long_rows()) {
      own_slots()[slot] = state;
    } else {
      static_cast<ChunkState*>(handover.states)[feature * handover.slots + slot] = state;
    }
  }

  static ChunkState* own_slots() {
    static_assert(Loader::kTileSize <= kLanes * kChunk, "its chunks go left to right");
    __shared__ ChunkState slots[kMayFinish ? 2 * Loader::kTileSize / kChunk : 1];
    return slots;
  }

  void announce(const Piece& piece) const {
    const Tiling tiling = arguments.tiling;
    const int64_t position =
        tiling.position(piece.row, piece.extent.start + piece.index) - tile_index * tiling.size;
    if (position < 0 || position >= tiling.size) return;  // only with bad offsets
    arguments.handover.windows_of(tile_index)[position / kChunk] = piece.row;
  }
};

/// A loader may leave room for larger states than usual.
template <class Loader, class PassType>
constexpr int least_tile_blocks() {
  constexpr int kStateBytes = Loader::kFeatures * sizeof(typename PassType::State);
  if constexpr (requires { Loader::kFittingStateBytes; }) {
    if (kStateBytes <= Loader::kFittingStateBytes) return Loader::kLeastBlocks;
  }
  return least_blocks(Loader::kLeastBlocks, kStateBytes);
}

/// `more` is what the loader needs besides the source.
template <class Loader, class PassType, bool kPlain, class... More>
__global__ void __launch_bounds__(kBlockThreads, least_tile_blocks<Loader, PassType>())
    reduce_tiles(const __grid_constant__ ReduceArguments arguments,
                 const __grid_constant__ Targets<PassType::kCount> targets,
                 const __grid_constant__ More... more) {
  using Sink = ReduceSink<Loader, PassType, kPlain>;
  __shared__ TilePlan<Loader::kTileSize> plan;

  const Rows& rows = arguments.source.rows;
  const Tiling tiling = arguments.tiling;
  const Handover& handover = arguments.handover;
  const uint32_t blocks_per_tile = Sink::kPanels ? arguments.blocks_per_tile : 1;
  const int64_t tile_index = blockIdx.x / blocks_per_tile;
  const int64_t first_panel = int64_t{blockIdx.x % blocks_per_tile} << arguments.panel_shift;

  // Find the tile. Its first block marks its windows as empty.
  await_previous_kernel();
  if (first_panel == 0 && thread_index() < handover.windows_per_tile)
    handover.windows_of(tile_index)[thread_index()] = -1;
  plan.clear();
  if (PassType::kMayRescale && thread_index() == 0) Sink::saw_unsound() = 0;
  const Tile tile = locate_tile(rows, tiling, arguments.cuts, tile_index);

  // Plan while the values are on their way.
  const Loader loader(arguments.source, tile, more...);
  plan.fill(rows, tile, loader.extents());
  loader.await();

  const Sink sink{arguments, PassType(targets.at), typename Sink::OfChunks(targets.at), tile_index};
  const Panels panels{first_panel, arguments.panel_shift, arguments.source.features};
  fold_tile(sink.pass, sink, loader, plan, tile, panels);
  if constexpr (PassType::kMayRescale) {
    __syncthreads();
    if (Sink::saw_unsound() != 0) refold_tile(sink.pass, sink, loader, plan, tile, panels);
  }
  if (sink.finishes_long_rows()) sink.finish_long_rows(plan);
}

template <class Element, class PassType, bool kPlain>
struct Finishing {
  using State = typename PassType::State;
  static constexpr int kLoads =
      greater<int>(kFinishLoadedBytes / sizeof(State), sizeof(State) <= kFinishLargeState ? 4 : 1);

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
      if (shared_round) {
        uint32_t* done = &handover.groups_done[handover.counter_of(feature, extent)];
        if (!__any_sync(kWholeWarp, warp_lane() == 0 && count_in(done, 1) == groups)) return;
      }
      __syncwarp();
      if (shared_round || ++group == groups) {
        states += count;
        count = groups;
        group = 0;
        shared_round = false;
      }
    }
  }
};

template <class Element, class PassType, bool kPlain>
__global__ void __launch_bounds__(kBlockThreads,
                                  least_blocks(kFinishBlocks, 2 * sizeof(typename PassType::State)))
    reduce_finish(const __grid_constant__ ReduceArguments arguments,
                  const __grid_constant__ Targets<PassType::kCount> targets) {
  using OfChunks = typename PassType::OfChunks;
  using Work = Finishing<Element, OfChunks, kPlain>;
  const Work finishing{arguments, OverStates<OfChunks>(targets.at)};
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
