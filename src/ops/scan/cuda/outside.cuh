// The zeros outside the rows of a new result, for the kernels that have no tiles.
#pragma once

#include "ops/scan/rules.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// Zeroes the thread's share of what lies outside a Ragged's rows. In a Padded, it is one of
/// `sharers` threads on the padding of row `own`, if that exists.
template <class Out>
void fill_outside(const ScanLayout& layout, int64_t own, int member, int sharers) {
  const Rows& rows = layout.rows.rows;
  const Source& out = layout.out.source;
  const auto fill = [&](int64_t number, int64_t first, int64_t end, int64_t step) {
    auto* values = reinterpret_cast<Out*>(out.line_address(number, 0, 0, sizeof(Out)));
#pragma unroll 1
    for (int64_t i = first; i < end; i += step) values[i * out.walk.strides.along[0]] = Out{};
  };
  if (rows.offsets.data != nullptr) {
    const int64_t threads = int64_t{gridDim.x} * blockDim.x;
    fill(0, grid_thread_index(), rows.start(0), threads);
    fill(0, rows.start(rows.count) + grid_thread_index(), rows.values, threads);
  } else if (own < rows.count) {
    fill(own, rows.extent(own).length + member, rows.capacity, sharers);
  }
}

}  // namespace serried::cuda
