// The one kernel of a small reduction.
#pragma once

#include "ops/reduce/cuda/arguments.h"
#include "ops/reduce/cuda/pass.cuh"
#include "rows/cuda/small_call.cuh"

namespace serried::cuda {

/// A row's values are adjacent, and it has no features.
template <class Element, class PassType, bool kPlain>
__global__ void __launch_bounds__(kMostBlockThreads)
    reduce_small(const __grid_constant__ Source source, const int team_warps,
                 const __grid_constant__ Targets<PassType::kCount> targets) {
  using OfChunks = OverStates<typename PassType::OfChunks>;
  using State = typename OfChunks::State;
  constexpr int kLoads = lesser<int>(kLoadedBytes / sizeof(Element), kLanes);
  __shared__ State totals[kMostBlockThreads / kWarp * kSmallCallRounds];
  const RowTeam team(team_warps);
  const PassType pass(targets.at);
  const OfChunks of_chunks(targets.at);
  await_previous_kernel();

  const bool exists = team.row < source.rows.count;
  const Extent row = source.rows.picked(team.row);
  const auto length = static_cast<int>(row.length);
  const auto values = reinterpret_cast<int64_t>(
      exists ? source.first_value(team.row, row.start, sizeof(Element)) : nullptr);
  State* own_totals = totals + team.first_slot();
  State state = of_chunks.identity();
#pragma unroll 1
  for (int first = team.member * kChunk; first < length; first += team.warps * kChunk) {
    const auto read = [=](int i) {
      return load_global<Element>(values + (first + i) * int64_t{sizeof(Element)});
    };
    const int count = lesser(length - first, kChunk);
    const auto plain = fold_by_warp<8, kLoads>(pass, read, count, first);
    state = pass.as_in_range(plain);
    if (PassType::kMayRescale && __any_sync(kWholeWarp, warp_lane() == 0 && !pass.is_sound(plain)))
      state = pass.refold(read, count, first);
    if (warp_lane() == 0) own_totals[first / kChunk] = state;
  }
  if (source.longest > kChunk) __syncthreads();
  if (!exists || team.member != 0) return;
  if (length > kChunk) {
    state = fold_by_warp<4, 1>(
        of_chunks, [=](int i) { return own_totals[i]; }, ceil_div(length, kChunk), 0);
  }
  if (warp_lane() == 0)
    of_chunks.template store<Element, kPlain>(state, source, team.row, length, 0);
}

}  // namespace serried::cuda
