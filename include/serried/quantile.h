// Quantiles and medians, as NumPy defines them. docs/operators.md has the rules.
#pragma once

#include <optional>
#include <string_view>
#include <variant>

#include "serried/context.h"
#include "serried/rows.h"
#include "serried/update.h"

namespace serried {

/// Numbers from 0 to 1. Tensors hold float32 or float64, on the call's device. A vector adds a
/// leading axis to the result, and a PerRow has the result's first axes, without keepdims.
using Fractions = std::variant<double, Tensor, PerRow>;

struct QuantileOptions {
  std::optional<Dims> axes{};  ///< For a dense input only. Without them, all axes are reduced.
  /// One of linear, lower, higher, nearest and midpoint. A median does not read it.
  std::string_view method = "linear";
  bool keepdims = false;          ///< Leaves an axis of size 1 where one was reduced.
  bool skip_nan = false;          ///< NaNs count as absent.
  std::optional<Scalar> empty{};  ///< Replaces the result of an empty row.
};

// The dtype and shape that `out` must have.
TensorSpec quantile_result(const Input& x, const Fractions& q, const QuantileOptions& options = {});
TensorSpec median_result(const Input& x, const QuantileOptions& options = {});

void quantile(const Input& x, const Fractions& q, const Tensor& out,
              const QuantileOptions& options = {}, const Context& context = {});
void median(const Input& x, const Tensor& out, const QuantileOptions& options = {},
            const Context& context = {});

}  // namespace serried
