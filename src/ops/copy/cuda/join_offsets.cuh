// Kernels that work out where the rows of a join of Ragged inputs go.
#pragma once

#include "ops/copy/cuda/arguments.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

__global__ void segment_lengths(const __grid_constant__ CopyArguments<RowJoin> arguments,
                                IndexArray lengths) {
  await_previous_kernel();
  const RowJoin& join = arguments.layout;
  const int64_t segment = grid_thread_index();
  if (segment < join.segments.count)
    lengths.set(segment, join.source(arguments.table(), segment).length);
}

__global__ void joined_offsets(const __grid_constant__ CopyArguments<RowJoin> arguments) {
  await_previous_kernel();
  const RowJoin& join = arguments.layout;
  const int64_t row = grid_thread_index();
  if (row <= join.to.rows.count)
    join.to.rows.offsets.set(row, join.result_offset(arguments.table(), row));
}

}  // namespace serried::cuda
