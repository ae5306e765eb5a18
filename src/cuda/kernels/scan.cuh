// A scan in one pass: each piece by itself, and then what earlier chunks add to those of long rows.
#pragma once

#include "cuda/kernels/scan_board.cuh"
#include "cuda/kernels/scan_pieces.cuh"

namespace serried::cuda {

template <class Reducer, int kWidth>
class TileScan {
 public:
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;

  TileScan(const ScanArguments& arguments, const PiecePlan& plan)
      : arguments_(arguments), plan_(plan), start_(scan_start<Reducer>(arguments.manner)) {}

  /// Needs a barrier after it.
  void scan_pieces(const Tile& tile) const {
    __shared__ State totals[kBlockThreads];
    const Run<kWidth> run(plan_);
    const bool active = run.number() / kWarp * kChunk < tile.values;
    Value* values = Room::at(run.feature(), run.number() * kScanGroup);
    const auto step = [&](State state, int i) { return Reducer::step(state, values[i], 0); };

    State running = run.hand_over(start_, active, handed(), step);
    State first_segment = running;
    if (active) {
      const int first_break = run.first_break();
#pragma unroll
      for (int i = 0; i < kScanGroup; ++i) {
        const State stepped = step(first_segment, i);
        if (i <= first_break) first_segment = stepped;
      }
    }
    State carry = run.join_earlier(start_, first_segment, totals, Reducer::combine);
    const State through = Reducer::combine(carry, first_segment);
    handed()[thread_index()] = through;
    if (!active) return;

    const bool exclusive = arguments_.manner.exclusive;
#pragma unroll
    for (int i = 0; i < kScanGroup; ++i) {
      const State stepped = step(running, i);
      values[i] = Reducer::finish(Reducer::combine(carry, exclusive ? running : stepped), 0);
      running = run.has(run.breaks, i) ? start_ : stepped;
      if (run.has(run.breaks, i)) carry = run.has(run.ends, i) ? start_ : through;
    }
  }

  /// Needs a barrier after it.
  void join_chunks(int64_t first_feature) const {
    const int64_t features_left = arguments_.layout.features - first_feature;
    const auto total_of = [&](const LongPiece& piece, int feature) {
      return handed()[feature * Room::kRuns + piece.last() / kScanGroup];
    };
    // All are posted before any warp waits.
    for_own_long_pieces<kWidth>(plan_, features_left, [&](const LongPiece& piece, int feature) {
      Board<State>(arguments_, first_feature + feature)
          .post(first_slot(piece.row) + piece.chunk, total_of(piece, feature));
    });
    for_own_long_pieces<kWidth>(plan_, features_left, [&](const LongPiece& piece, int feature) {
      if (piece.chunk == 0) return;
      State carries[kChunkLevels];
      look_back(Board<State>(arguments_, first_feature + feature), piece, total_of(piece, feature),
                carries);
      Value* values = Room::at(feature, piece.begin + warp_lane());
#pragma unroll 4
      for (int i = warp_lane(); i < piece.length; i += kScanGroup, values += Room::kPitch) {
        State state = Reducer::step(carries[0], *values, 0);
#pragma unroll
        for (int level = 1; level < kChunkLevels; ++level)
          state = Reducer::combine(carries[level], state);
        *values = Reducer::finish(state, 0);
      }
    });
  }

 private:
  using Room = TileRoom<Value, kWidth>;

  /// First each run's tail, and then its piece's total up to its first break.
  static State* handed() {
    __shared__ State states[kBlockThreads];
    return states;
  }

  /// On each level, joins what comes before the chunk in its group. A chunk that completes a group
  /// posts that group's total before it waits for the next level, so no wait builds on another.
  void look_back(const Board<State>& board, const LongPiece& piece, State total,
                 State* carries) const {
    const auto each_level = [&](auto visit) {
      ChunkLevel level = ChunkLevel::of(piece.row);
      int64_t own = piece.chunk;
#pragma unroll
      for (int i = 0; i < kChunkLevels; ++i, level = level.above(), own /= kScanGroup) {
        const auto earlier = static_cast<int>(own % kScanGroup);
        visit(i, level.first + own - earlier + warp_lane(), earlier,
              level.above().first + own / kScanGroup);
      }
    };
    typename Board<State>::Seen seen[kChunkLevels] = {};
    each_level([&](int i, int64_t slot, int earlier, int64_t /*above*/) {
      if (warp_lane() < earlier) seen[i] = board.look(slot);
    });
    bool completes = piece.chunk + 1 < chunk_count(piece.row.length);
    each_level([&](int i, int64_t slot, int earlier, int64_t above) {
      const State item = warp_lane() < earlier ? board.await(slot, seen[i]) : start_;
      carries[i] = join_lanes(start_, item, earlier, Reducer::combine);
      completes = completes && earlier == kScanGroup - 1;
      total = Reducer::combine(carries[i], total);
      if (completes) board.post(above, total);
    });
  }

  const ScanArguments& arguments_;
  const PiecePlan& plan_;
  State start_;
};

template <class In, class Reducer, class Out, int kWidth>
__global__ void __launch_bounds__(kBlockThreads, scan_blocks(sizeof(typename Reducer::Value)))
    scan_tiles(const __grid_constant__ ScanArguments arguments) {
  using Value = typename Reducer::Value;
  __shared__ PiecePlan plan;
  with_tile<In, Value, kWidth>(arguments, plan, [&](const Tile& tile, int64_t first_feature) {
    const TileScan<Reducer, kWidth> scan(arguments, plan);
    scan.scan_pieces(tile);
    __syncthreads();
    if (plan.long_pieces.size() > 0) {
      scan.join_chunks(first_feature);
      __syncthreads();
    }
    TileMover<Value, kWidth>(arguments.layout, arguments.layout.out, tile, first_feature, 0,
                             tile.values)
        .template store<Out>([](Value value) { return value; });
  });
}

}  // namespace serried::cuda
