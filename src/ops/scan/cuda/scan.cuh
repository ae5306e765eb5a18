// A scan in one pass: each piece by itself, and then what earlier chunks add to those of long rows.
#pragma once

#include "ops/scan/cuda/look_back.cuh"
#include "ops/scan/cuda/pieces.cuh"
#include "ops/scan/cuda/rescan.cuh"
#include "ops/scan/tuning.h"

namespace serried::cuda {

/// With `kChecks`, both steps say whether the thread's sums were harmless.
template <class Reducer, int kWidth, bool kChecks>
class TileScan {
 public:
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;

  TileScan(const ScanArguments& arguments, const PiecePlan& plan)
      : arguments_(arguments),
        plan_(plan),
        long_pieces_{arguments, plan},
        start_(scan_start<Reducer>(arguments.mode)) {}

  /// Posts the totals of chunks as soon as they are known. Needs a barrier after it.
  [[nodiscard]] bool scan_pieces(const Tile& tile) const {
    __shared__ State totals[kBlockThreads];
    const Run<kWidth> run(plan_);
    const bool active = run.number() / kWarp * kChunk < tile.values;
    Value* values = Storage::at(run.feature(), run.number() * kScanGroup);
    const auto step = [&](State state, int i) { return Reducer::step(state, values[i], 0); };

    State running = run.hand_over(start_, active, handed(), step);
    const State first_segment = run.fold_first_segment(running, active, step);
    totals[thread_index()] = first_segment;
    __syncthreads();
    State carry = run.join_earlier(start_, totals, run.earlier_segments, Reducer::combine);
    const State through = Reducer::combine(carry, first_segment);
    handed()[thread_index()] = through;
    if (plan_.long_count() > 0) {
      __syncthreads();
      long_pieces_.each([&](const LongPiece& piece, int feature, const LookBack<State>& look_back) {
        look_back.post(piece.slot(), total_of(piece, feature));
      });
    }
    if (!active) return true;

    const bool exclusive = arguments_.mode.exclusive;
    State sizes{};  // A GPU adds at twice the rate that it compares.
    const auto scan_run = [&](uint32_t breaks) {
#pragma unroll
      for (int i = 0; i < kScanGroup; ++i) {
        const State stepped = step(running, i);
        if constexpr (kChecks) sizes += magnitude(stepped);
        values[i] = Reducer::finish(Reducer::combine(carry, exclusive ? running : stepped), 0);
        running = run.has(breaks, i) ? start_ : stepped;
        if (run.has(breaks, i)) carry = run.has(run.ends, i) ? start_ : through;
      }
    };
    run.is_aligned() ? scan_run(0) : scan_run(run.breaks);
    return is_harmless<kChecks>(sizes);
  }

  /// Needs a barrier after it.
  [[nodiscard]] bool join_chunks() const {
    bool harmless = true;
    long_pieces_.each([&](const LongPiece& piece, int feature, const LookBack<State>& look_back) {
      if (piece.chunk == 0) return;
      State carries[kChunkLevels];
      find_carries<Reducer>(look_back, piece, start_, total_of(piece, feature), carries);
#pragma unroll
      for (const State carry : carries) harmless &= is_harmless<kChecks>(carry);
      Value* values = Storage::at(feature, piece.begin + warp_lane());
      const auto add_carries = [&](Value& value) {
        const State state = Reducer::step(carries[0], value, 0);
        value = Reducer::finish(with_carries<Reducer>(carries, state, 1), 0);
      };
      if (piece.length == kChunk) {
#pragma unroll 16
        for (int i = 0; i < kScanGroup; ++i) add_carries(values[i * Storage::kPitch]);
      } else {
#pragma unroll 4
        for (int i = warp_lane(); i < piece.length; i += kScanGroup, values += Storage::kPitch)
          add_carries(*values);
      }
    });
    return harmless;
  }

 private:
  using Storage = TileStorage<Value, kWidth>;

  /// Holds first each run's tail, and later its piece's total up to the run's first break.
  static State* handed() {
    __shared__ State states[kBlockThreads];
    return states;
  }

  static State total_of(const LongPiece& piece, int feature) {
    return handed()[feature * Storage::kRuns + piece.last() / kScanGroup];
  }

  const ScanArguments& arguments_;
  const PiecePlan& plan_;
  OwnLongPieces<State, kWidth> long_pieces_;
  State start_;
};

template <class In, class Reducer, class Out, int kWidth, bool kPacked>
__global__ void __launch_bounds__(kBlockThreads, scan_blocks(sizeof(typename Reducer::Value)))
    scan_tiles(const __grid_constant__ ScanArguments arguments) {
  using Value = typename Reducer::Value;
  __shared__ PiecePlan plan;
  with_tile<In, Value, kWidth, kPacked>(arguments, plan, [&](const Tile& tile) {
    constexpr bool kChecks = kMayOverflow<Reducer, In>;
    const TileScan<Reducer, kWidth, kChecks> scan(arguments, plan);
    bool harmless = all_harmless<kChecks>(scan.scan_pieces(tile));
    if (plan.long_count() > 0) harmless &= all_harmless<kChecks>(scan.join_chunks());
    if constexpr (kChecks) {
      if (!harmless)
        return rescan_tile<In, Value, Out, kPacked>(arguments, tile, plan.long_pieces.items,
                                                    plan.long_count(), 0, kWidth);
    }
    store_tile<Out, Value, kWidth, kPacked>(arguments.layout, tile, 0, tile.values);
  });
}

}  // namespace serried::cuda
