// A planned copy, how an operator runs it, and the back ends' entries for it.
#pragma once

#include <variant>
#include <vector>

#include "base/table.h"
#include "ops/copy/layouts.h"
#include "ops/copy/panels.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"
#include "serried/tensor.h"

namespace serried {

/// All that goes from one dtype to another: one launch on a GPU.
struct CopyStep {
  DType from;
  DType to;
  std::variant<EntryList, Repacking, RowJoin> layout;
  Tiling tiling;
  int64_t path_length = 0;
  Panels panels{};
  bool has_joins = false;
  bool has_splits = false;
  bool has_short_rows = false;  ///< On average, in a layout that is no EntryList.

  [[nodiscard]] int64_t row_tiles() const { return ceil_div(path_length, int64_t{tiling.size}); }
};

/// Depends on shapes, strides and addresses, but on nothing that lies in a tensor.
struct CopyPlan {
  Table table;
  std::vector<CopyStep> steps;
};

/// One run of a plan.
struct CopyProblem {
  const CopyPlan& plan;
  CopyCall call;
  /// If the scales are on the host and the copy is on a GPU: their bytes, to be sent there first.
  std::size_t host_scale_bytes = 0;
};

inline Tiling copy_tiling(const CopyTuning& tuning, DType from, DType to) {
  const int size = tuning.tile_bytes / std::max(info(from).bytes, info(to).bytes);
  return {size, ceil_div(size, tuning.tile_rows - 1)};
}

}  // namespace serried

namespace serried::ops {

const CopyTuning& copy_tuning(Device device);

void run_copy(const CopyProblem& problem, const Context& context);

/// The GPU kernels for this thread's last copy, wherever that ran.
std::vector<cuda::Program> last_copy_programs();

}  // namespace serried::ops

namespace serried::cpu {

void copy(const CopyProblem& problem, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

/// Queues the work on the context's stream: one launch for each step, and up to four more for a
/// RowJoin.
void copy(const CopyProblem& problem, const Context& context);

/// The kernels that copy() launches for these steps, but for those of index_program().
std::vector<Program> copy_programs(std::span<const CopyStep> steps, bool scaled);

}  // namespace serried::cuda
