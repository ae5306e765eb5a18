// A scan or a softmax in two steps, so that the caller can allocate its result in between.
#pragma once

#include "ops/scan/problem.h"
#include "runtime/cuda/compiler.h"
#include "serried/scan.h"

namespace serried::ops {

/// What Scan calls the Python function of that name.
constexpr std::string_view scanned_reducer(std::string_view function) {
  return function.starts_with("cum") ? function.substr(3) : function;
}

/// Refers to its input. Errors from here do not name the operator yet.
class Scan {
 public:
  /// `name` is a reducer's, or softmax or log_softmax, which `empty` is for.
  Scan(std::string_view name, const Input& x, const ScanOptions& options,
       std::optional<double> empty = {});

  [[nodiscard]] const TensorSpec& result() const { return result_; }

  void fill_outside(bool fills) { options_.fill_outside = fills; }
  void run(const Input& out, const Context& context) const;

  /// The kernels that run() would need on a GPU.
  [[nodiscard]] std::vector<cuda::Program> gpu_programs() const;

 private:
  [[nodiscard]] RowSet rows_to_scan(const Input& operand, const char* name) const;
  [[nodiscard]] const Input* decays() const;
  void check_dtypes(std::string_view name) const;
  [[nodiscard]] uint64_t start() const;
  [[nodiscard]] ScanProblem problem(const RowSet& out) const;
  void add_decays(ScanProblem& problem, const RowSet& decays, Device device) const;

  const Input& x_;
  ScanOptions options_;
  std::optional<double> empty_;
  ScanProblem::Kind kind_;
  RowSet rows_;
  ReducerChoice reducer_{};
  TensorSpec result_;
};

}  // namespace serried::ops
