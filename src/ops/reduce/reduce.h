// A reduction in two steps, so that the caller can allocate its results in between.
#pragma once

#include "ops/reduce/problem.h"
#include "rows/describe.h"
#include "rows/lookup.h"
#include "runtime/cuda/compiler.h"
#include "serried/reduce.h"

namespace serried::ops {

/// Refers to its arguments. Errors from here do not name the operator yet.
class Reduction {
 public:
  /// With `narrow_results`, results that would have 64 bits have 32.
  Reduction(std::span<const std::string_view> reducers, const Input& x,
            const ReduceOptions& options, bool narrow_results = false)
      : Reduction(reducers, x, nullptr, options, narrow_results) {}
  Reduction(std::span<const std::string_view> reducers, const CheckedLookup& x,
            const ReduceOptions& options, bool narrow_results = false)
      : Reduction(reducers, x.stand_in(), &x, options, narrow_results) {}

  [[nodiscard]] TensorSpec result(std::size_t i) const {
    return {statistics_[i].dtype, result_shape_};
  }

  void run(std::span<const Tensor> out, const Context& context) const;

  /// The kernels that run() would need on a GPU for contiguous outputs.
  [[nodiscard]] std::vector<cuda::Program> gpu_programs() const;

 private:
  struct Statistic {
    std::string_view reducer;
    double parameter;
    DType dtype;
    std::optional<uint64_t> empty_bits;
  };

  Reduction(std::span<const std::string_view> reducers, const Input& x, const CheckedLookup* lookup,
            const ReduceOptions& options, bool narrow_results);

  [[nodiscard]] ReducerChoice choose(std::string_view reducer, DType input) const;
  [[nodiscard]] DType result_dtype(std::string_view reducer) const;
  template <class Use>
  void for_each_problem(std::span<const Tensor> out, Use use) const;

  const Input& x_;
  const CheckedLookup* lookup_;  ///< If not null, `x_` stands in for it.
  const ReduceOptions& options_;
  Description rows_;
  Dims result_shape_;
  std::vector<Statistic> statistics_;
};

/// What errors call output `i` of `count`.
inline Label out_label(std::size_t i, std::size_t count) {
  return {"out", count == 1 ? -1 : static_cast<int64_t>(i)};
}

}  // namespace serried::ops
