// How softmax joins the masses of a long row's chunks. Whole warps do that together.
#pragma once

#include "ops/scan/cuda/look_back.cuh"
#include "ops/scan/softmax.h"

namespace serried::cuda {

template <class Real>
auto look_at_masses(const LookBack<Mass<Real>>& look_back, int64_t first, int count) {
  return look_back.look(first + warp_lane(), warp_lane() < count, Mass<Real>::none());
}

template <class Real>
Mass<Real> join_warp_masses(Mass<Real> own) {
  const Real peak = join_warp(own.peak, greater<Real>);
  return {peak, join_warp(sum_under(own, peak), [](Real a, Real b) { return a + b; })};
}

/// Joins the posted masses from `first` on that were looked at.
template <class Real>
Mass<Real> join_seen_masses(const LookBack<Mass<Real>>& look_back, int64_t first,
                            typename LookBack<Mass<Real>>::Seen seen) {
  return join_warp_masses(look_back.await(first + warp_lane(), seen));
}

template <class Real>
Mass<Real> join_masses(const LookBack<Mass<Real>>& look_back, int64_t first, int count) {
  return join_seen_masses(look_back, first, look_at_masses(look_back, first, count));
}

/// The last chunk of a group joins it for the level above. The second kernel joins the top one.
template <class Real>
void post_group_masses(const LookBack<Mass<Real>>& look_back, const LongPiece& piece) {
  uint32_t chunk = piece.chunk;
#pragma unroll 1
  for (ChunkLevel level = ChunkLevel::of(piece.row); !level.is_top();
       level = level.above(), chunk /= kScanGroup) {
    const auto earlier = static_cast<int>(chunk % kScanGroup);
    if (earlier + 1 < kScanGroup && chunk + 1 < level.count) return;
    look_back.post(level.above().first + chunk / kScanGroup,
                   join_masses(look_back, level.first + chunk - earlier, earlier + 1));
  }
}

/// Turns the values of one chunk into results.
template <class Rule>
struct ChunkScale {
  using Real = typename Rule::Real;

  Real peak;
  Real scale;

  /// For the second kernel, by which time all masses are posted.
  static ChunkScale of(const LookBack<Mass<Real>>& look_back, Extent row, int64_t chunk) {
    ChunkLevel level = ChunkLevel::of(row);
    const auto seen = look_back.look(level.first + chunk, true, {});
    while (!level.is_top()) level = level.above();
    const Mass<Real> mass = join_masses(look_back, level.first, static_cast<int>(level.count));
    const Real peak = look_back.await(first_slot(row) + chunk, seen).peak;
    return {peak, Rule::scale(peak, mass)};
  }

  Real operator()(Rule rule, Real value) const {
    return rule.finish(Rule::raise(value - peak), scale);
  }
};

/// Leaves a part of a row to the second kernel. One thread calls.
inline void defer(const ScanArguments& arguments, const Deferred& part) {
  const uint32_t at = atomicAdd(&arguments.counters->deferred, 1);
  if (at < arguments.most_deferred) arguments.deferred[at] = part;
}

/// Blocks go through what was deferred from the last to the first, as the last is still in the
/// cache.
template <class Visit>
void for_own_deferred(const ScanArguments& arguments, Visit visit) {
  const auto count = lesser<int64_t>(arguments.counters->deferred, arguments.most_deferred);
#pragma unroll 1
  for (int64_t i = count - 1 - blockIdx.x; i >= 0; i -= gridDim.x) visit(arguments.deferred[i]);
}

}  // namespace serried::cuda
