// A running sum with one decay, over rows without features.
#pragma once

#include "ops/scan/cuda/pieces.cuh"
#include "ops/scan/decay.h"

namespace serried::cuda {

/// The tile's values become its results. Needs a barrier after it.
template <class Real>
void decay_tile(const ScanArguments& arguments, const SteadyDecay<Real>& rule,
                const PiecePlan& plan, const Tile& tile) {
  __shared__ Real tails[kBlockThreads];
  __shared__ Real totals[kBlockThreads];
  // Entry i + 1 is the y that follows the first break of run i, and entry 0 the y before the tile.
  __shared__ Real entering[kBlockThreads + 1];
  const Run<1> run(plan);
  const bool active = block_warp() * kChunk < tile.values;
  Real* values = TileStorage<Real, 1>::at(0, Run<1>::number() * kScanGroup);
  const auto step = [&](Real y, int i) { return rule.add(y, values[i], rule.decay); };
  const auto join = [&](Real y, Real total) { return rule.carry(y, total, 0); };

  const Real total =
      run.fold_first_segment(run.hand_over(Real{0}, active, tails, step), active, step);
  totals[thread_index()] = total;
  __syncthreads();
  const Real through = join(run.join_earlier(Real{0}, totals, run.earlier_segments, join), total);
  entering[thread_index() + 1] = Run<1>::has(run.ends, run.first_break()) ? 0 : through;
  if (thread_index() == 0) entering[0] = 0;

  if (plan.long_count() > 0) {
    const OwnLongPieces<Real, 1> pieces{arguments, plan};
    const auto total_of = [&](const LongPiece& piece) { return tails[piece.last() / kScanGroup]; };
    tails[thread_index()] = through;
    __syncthreads();
    pieces.each([&](const LongPiece& piece, int /*feature*/, const LookBack<Real>& look_back) {
      look_back.post(piece.slot(), total_of(piece));
    });
    // Each lane finds the y that enters one segment.
    pieces.each([&](const LongPiece& piece, int /*feature*/, const LookBack<Real>& look_back) {
      if (piece.chunk == 0) return;
      Real y = find_entering(rule, look_back, piece, total_of(piece));
      const int first = ceil_div(piece.begin, kScanGroup);
      const int segments = ceil_div(piece.length, kScanGroup);
#pragma unroll 4
      for (int i = 0; i + 1 < segments; ++i) {
        const Real next = join(y, totals[first + i]);
        if (i < warp_lane()) y = next;
      }
      if (warp_lane() < segments) entering[first + warp_lane()] = y;
    });
    __syncthreads();
  }

  Real after_break = entering[thread_index() + 1];
  const bool has_one_break = (run.breaks & (run.breaks - 1)) == 0;
  Real y = run.hand_over(has_one_break ? after_break : 0, active, tails, step);
  if (thread_index() == 0) y = entering[0];
  if (!active) return;
  const bool exclusive = arguments.mode.exclusive;
  const auto scan_run = [&](uint32_t breaks) {
#pragma unroll
    for (int i = 0; i < kScanGroup; ++i) {
      values[i] = advance_decayed(y, values[i], rule.decay, exclusive);
      if (!Run<1>::has(breaks, i)) continue;
      y = after_break;
      after_break = 0;
    }
  };
  run.is_aligned() ? scan_run(0) : scan_run(run.breaks);
}

template <class In, class Rule, class Out, int kWidth, bool kPacked>
  requires(kWidth == 1)
__global__ void __launch_bounds__(kBlockThreads, scan_blocks(sizeof(typename Rule::Value)))
    decay_tiles(const __grid_constant__ ScanArguments arguments,
                const __grid_constant__ Rule rule) {
  using Real = typename Rule::Value;
  __shared__ PiecePlan plan;
  with_tile<In, Real, 1, kPacked>(arguments, plan, [&](const Tile& tile) {
    decay_tile(arguments, rule, plan, tile);
    __syncthreads();
    store_tile<Out, Real, 1, kPacked>(arguments.layout, tile, 0, tile.values);
  });
}

}  // namespace serried::cuda
