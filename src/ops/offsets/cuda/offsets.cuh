// Kernels on offsets, lengths and row ids.
#pragma once

#include "ops/offsets/row_picker.h"
#include "ops/offsets/tuning.h"
#include "rows/indices.h"
#include "runtime/cuda/block.cuh"

namespace serried::cuda {

/// Lowers `*first` to the first position at which the check fails.
__global__ void find_bad_index(IndexCheck check, unsigned long long* first) {
  await_previous_kernel();
  const int64_t i = grid_thread_index();
  const unsigned failing = __ballot_sync(kWholeWarp, i < check.count && check.fails_at(i));
  if (warp_lane() + 1 == __ffs(static_cast<int>(failing))) atomicMin(first, i);
}

__global__ void row_lengths(Counts counts, IndexArray lengths) {
  await_previous_kernel();
  const int64_t row = grid_thread_index();
  if (row < counts.rows.count) lengths.set(row, counts[row]);
}

__global__ void pick_rows(RowPicker picker, RowPicker::Step step) {
  await_previous_kernel();
  if (grid_thread_index() < picker.count) picker.visit(step, grid_thread_index());
}

__global__ void offsets_from_row_ids(IndexArray ids, int64_t count, IndexArray offsets,
                                     int64_t rows) {
  await_previous_kernel();
  const int64_t row = grid_thread_index();
  if (row <= rows) offsets.set(row, offset_from_row_ids(ids, count, row));
}

/// A warp takes kRowIdsPerWarp values. It finds their rows together, so that each thread has few
/// left to search.
__global__ void row_ids(Rows rows, IndexArray ids) {
  await_previous_kernel();
  const int64_t first = grid_thread_index() / kWarp * kRowIdsPerWarp;
  const int64_t end = lesser(first + kRowIdsPerWarp, rows.values);
  if (first >= end) return;
  int64_t passed = offsets_passed(rows, first, 0, rows.count + 1, TeamProbe<kWarp>{});
  const int64_t most = offsets_passed(rows, end - 1, passed, rows.count + 1, TeamProbe<kWarp>{});
  for (int64_t place = first + warp_lane(); place < end; place += kWarp) {
    passed = offsets_passed(rows, place, passed, most, SerialProbe{});
    ids.set(place, row_id(rows, passed));
  }
}

// The running sum of lengths takes two kernels. In both, a block has a span of `span` lengths.

__global__ void __launch_bounds__(kBlockThreads, kScanSpanBlocks)
    sum_lengths(Counts lengths, int64_t count, int64_t span, uint64_t* span_sums) {
  await_previous_kernel();
  const int64_t first = blockIdx.x * span;
  uint64_t sum = 0;
  // Backwards, which leaves in the cache what the next kernel reads first.
#pragma unroll 1
  for (int64_t i = lesser(first + span, count) - 1 - thread_index(); i >= first; i -= kBlockThreads)
    sum += lengths[i];
  sum = scan_block(sum).all;
  if (thread_index() == 0) span_sums[blockIdx.x] = sum;
}

__global__ void __launch_bounds__(kBlockThreads, kScanSpanBlocks)
    scan_lengths(Counts lengths, int64_t count, int64_t span, const uint64_t* span_sums,
                 IndexArray offsets) {
  await_previous_kernel();
  uint64_t carry = 0;
  for (unsigned block = threadIdx.x; block < blockIdx.x; block += kBlockThreads)
    carry += span_sums[block];
  carry = scan_block(carry).all;
  if (grid_thread_index() == 0) offsets.set(0, 0);
  const int64_t end = lesser((blockIdx.x + 1) * span, count);
  // A thread takes two neighbours, as the block's scan costs more than they do.
#pragma unroll 1
  for (int64_t first = blockIdx.x * span; first < end; first += 2 * kBlockThreads) {
    const int64_t i = first + 2 * thread_index();
    const uint64_t second = i + 1 < end ? lengths[i + 1] : 0;
    const BlockSums sums = scan_block((i < end ? lengths[i] : 0) + second);
    if (i < end) offsets.set(i + 1, static_cast<int64_t>(carry + sums.through_own - second));
    if (i + 1 < end) offsets.set(i + 2, static_cast<int64_t>(carry + sums.through_own));
    carry += sums.all;
  }
}

}  // namespace serried::cuda
