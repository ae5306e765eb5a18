// What both launchers of scans need.
#pragma once

#include <utility>

#include "ops/scan/problem.h"
#include "rows/cuda/device_table.h"
#include "runtime/cuda/launch.h"

namespace serried::cuda {

/// The reducer of a scan, or the rule of another kind, as a kernel names it.
inline std::string rule_name(const ScanProblem& problem) {
  std::string name;
  const auto note = [&](auto rule) { name = type_name<decltype(rule)>(); };
  if (problem.is_softmax()) {
    return message("serried::SoftmaxRule<", element_name(problem.reducer.work), ", ",
                   std::boolalpha, problem.kind == ScanProblem::Kind::log_softmax, ", ",
                   problem.fills_empty_rows, '>');
  }
  problem.kind == ScanProblem::Kind::scan ? visit_scan_reducer(problem.reducer, note)
                                          : visit_decay_type(problem, note);
  return name;
}

/// Tells apart the rules, and the dtypes of the input and output.
inline std::string rule_key(const ScanProblem& problem) {
  return {static_cast<char>(problem.kind),
          static_cast<char>(problem.fills_empty_rows),
          static_cast<char>(problem.reducer.index),
          static_cast<char>(problem.reducer.work),
          static_cast<char>(problem.layout.in.source.dtype),
          static_cast<char>(problem.layout.out.source.dtype)};
}

/// The bytes of what a block posts for a chunk.
inline std::size_t total_bytes(const ScanProblem& problem) {
  std::size_t bytes = std::size_t{2} * info(problem.reducer.work).bytes;
  if (problem.kind == ScanProblem::Kind::scan)
    visit_scan_reducer(problem.reducer, [&](auto reducer) { bytes = sizeof reducer.identity(); });
  if (problem.kind == ScanProblem::Kind::decayed_sum)
    visit_decay_type(problem, [&](const auto& rule) { bytes = sizeof rule.none(); });
  return bytes;
}

/// Whether a scan's state is larger than its values. Only the kernels of columns have room for
/// that.
inline bool has_wide_state(const ScanProblem& problem) {
  return !problem.is_softmax() &&
         std::cmp_greater(total_bytes(problem), info(problem.reducer.work).bytes);
}

/// The problem's layout, with its tables on the GPU.
struct UploadedLayout {
  DeviceTable in_table;
  DeviceTable out_table;
  ScanLayout layout;

  UploadedLayout(const Stream& stream, const ScanProblem& problem)
      : in_table(stream, problem.in_table),
        out_table(stream, problem.out_table),
        layout(problem.layout) {
    layout.in.source = in_table.relocate(layout.in.source);
    layout.out.source = out_table.relocate(layout.out.source);
    layout.rows.rows = layout.in.source.rows;
  }

  void keep() const {
    in_table.keep();
    out_table.keep();
  }
};

}  // namespace serried::cuda
