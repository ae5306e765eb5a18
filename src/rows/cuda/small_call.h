// Whether a call is small, and so takes the kernels of rows/cuda/small_call.cuh.
#pragma once

#include <optional>

#include "rows/rows.h"
#include "runtime/cuda/launch.h"

namespace serried::cuda {

struct SmallCall {
  int team_warps;
  int threads;
  int64_t blocks;
};

/// Nothing if the call has too many rows or values, or may have too long a row.
std::optional<SmallCall> plan_small_call(const Gpu& gpu, const Source& source, int rows_per_warp,
                                         int most_threads, int values_per_multiprocessor);

/// For tests, whose inputs are mostly small. While off, no call counts as small.
void allow_small_calls(bool on);
bool allows_small_calls();

}  // namespace serried::cuda
