// Quantiles, as the bindings need them. Errors from here do not name an operator yet.
#pragma once

#include "ops/select/problem.h"
#include "rows/describe.h"
#include "serried/quantile.h"

namespace serried::ops {

/// Null if `q` is a number.
Tensor* tensor_of(Fractions& q);

/// A checked call that still lacks its output. It refers to `x` and `options`.
class Quantile {
 public:
  /// What a library or a backward pass needs of the result.
  struct Form {
    bool is_narrowed = false;  ///< It has 32 bits where it would have 64.
    /// A first axis holds the lower neighbours, the upper ones and their weights instead, in
    /// float32 at least.
    bool in_parts = false;
  };

  /// Without `q`, it is the median.
  Quantile(const Input& x, const std::optional<Fractions>& q, const QuantileOptions& options,
           Form form);

  [[nodiscard]] const TensorSpec& result() const { return result_; }

  void run(const Tensor& out, const Context& context) const;

 private:
  void choose_dtype(Form form);
  void take_fractions(Fractions q);

  const Input& x_;
  const QuantileOptions& options_;
  Description rows_;
  QuantileRule rule_{};
  TensorSpec result_{};
  bool in_parts_;
  int leading_axes_ = 0;  ///< Of the result, before those that a reduction has too.
  std::optional<Tensor> q_;
  Dims q_strides_;  ///< Along the kept axes.
};

}  // namespace serried::ops
