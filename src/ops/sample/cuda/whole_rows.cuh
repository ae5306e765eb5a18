// The kernels for rows that one thread, warp or block takes whole.
#pragma once

#include "ops/sample/cuda/arguments.h"
#include "ops/sample/cuda/items.cuh"
#include "ops/select/cuda/by_warps.cuh"

namespace serried::cuda {

/// Each lane describes a row. It takes a tiny one itself, and lists one that is too long for a
/// warp.
template <class Element, bool kWalked>
__global__ __launch_bounds__(kBlockThreads, kSampleRowBlocks) void sample_short_rows(
    const __grid_constant__ SampleArguments arguments) {
  using Real = RealFor<Element>;
  using Row = Logits<Element, kWalked>;
  await_previous_kernel();
  const sampling::Requests& requests = arguments.requests;
  ShortRowStorage<Real>& storage = (&dynamic_storage<ShortRowStorage<Real>>())[agreed_warp()];
  const int64_t first_row = grid_warp() * arguments.rows_per_warp;
  const int64_t row = first_row + warp_lane();
  const bool has_row = warp_lane() < arguments.rows_per_warp && row < requests.source.rows.count;
  const Row own = has_row ? Row::of(requests.source, row) : Row{};
  enlist(arguments.block_rows, own.length > kChunk && own.length <= kSampleTile, row, own.length);
  enlist(arguments.long_rows, own.length > kSampleTile, row, own.length);

  Rule<Real> rule = has_row ? requests.rule<Real>(row, own.length) : Rule<Real>{};
  if (has_row && own.length <= kWarp) {
    Real* values = storage.values + warp_lane();
    KeyOf<Real> least = key_of(-infinity<Real>());
#pragma unroll 4
    for (uint32_t i = 0; i < own.length; ++i)
      least = lesser(least, key_of(values[i * kWarp] = own[i]));
    rule.peak = value_of<Real>(least);
    sample_items(requests, row, LaneItems<Real>{values, own.length}, rule, true);
  }

  unsigned waiting = __ballot_sync(kWholeWarp, own.length > kWarp && own.length <= kChunk);
  for (; waiting != 0; waiting &= waiting - 1) {
    const int lane = __ffs(waiting) - 1;
    const Row logits = shuffle(own, lane);
    const CrewItems<kWarp, Adjacent<Real, 1>> items{
        {storage.crew}, {storage.values}, logits.length};
    __syncwarp();
    Crew<kWarp>::for_each<4>(
        logits.length, [&](uint32_t i) { return logits[i]; },
        [&](Real x, uint32_t i) { storage.values[i] = x; });
    Rule<Real> shared = shuffle(rule, lane);
    shared.peak = items.peak();
    sample_items(requests, first_row + lane, items, shared, warp_lane() == 0);
  }
}

template <class Element, bool kWalked>
__global__ __launch_bounds__(kBlockThreads, kSampleRowBlocks) void sample_by_blocks(
    const __grid_constant__ SampleArguments arguments) {
  using Row = Logits<Element, kWalked>;
  __shared__ WholeBlock::Storage storage;
  await_previous_kernel();
  const sampling::Requests& requests = arguments.requests;
  for (int64_t at = blockIdx.x; at < arguments.block_rows.count(); at += gridDim.x) {
    const int64_t row = arguments.block_rows[at].line;
    const Row logits = Row::of(requests.source, row);
    const CrewItems<kBlockThreads, Row> items{{storage}, logits, logits.length};
    auto rule = requests.rule<RealFor<Element>>(row, logits.length);
    rule.peak = items.peak();
    sample_items(requests, row, items, rule, thread_index() == 0);
  }
}

}  // namespace serried::cuda
