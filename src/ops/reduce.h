// A reduction in two steps, so that the caller can allocate its results in between.
#pragma once

#include "core/describe.h"
#include "cuda/compiler.h"
#include "serried/reduce.h"

namespace serried::ops {

/// Refers to its arguments. Errors from here do not name the operator yet.
class Reduction {
 public:
  Reduction(std::string_view reducer, const Ragged& x, const ReduceOptions& options);

  [[nodiscard]] TensorSpec result() const { return {dtype_, rows_.kept_shape}; }

  void run(const Tensor& out, const Context& context) const;

  /// The kernels that run() would need on a GPU.
  [[nodiscard]] cuda::Program gpu_program() const;

 private:
  template <class Use>
  auto with_problem(const Tensor& out, Use use) const;

  const Ragged& x_;
  Description rows_;
  ReducerChoice reducer_{};
  DType dtype_{};
  std::optional<uint64_t> empty_bits_;
};

}  // namespace serried::ops
