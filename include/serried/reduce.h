// Reductions: one value for each row and feature. docs/operators.md describes each of them.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "serried/context.h"
#include "serried/rows.h"

namespace serried {

struct ReduceOptions {
  std::optional<Dims> axes{};     ///< For a dense input only. Without them, all axes are reduced.
  bool keepdims = false;          ///< Leaves an axis of size 1 where one was reduced.
  std::optional<DType> dtype{};   ///< The result's dtype. Widens the accumulator if it is wider.
  bool skip_nan = false;          ///< NaNs count as absent.
  std::optional<Scalar> empty{};  ///< Replaces the result of an empty row.
  double correction = 0;          ///< For "var" and "std".
  double ord = 2;                 ///< For "norm": 0, any p > 0, or either infinity.
};

/// The dtype and shape that `out` must have.
TensorSpec reduce_result(std::string_view reducer, const Input& x,
                         const ReduceOptions& options = {});

/// `reducer` is one of sum, prod, mean, min, max, argmin, argmax, any, all, count_nonzero,
/// logsumexp, var, std and norm. On a GPU this queues the work and returns.
void reduce(std::string_view reducer, const Input& x, const Tensor& out,
            const ReduceOptions& options = {}, const Context& context = {});

/// Up to 16 reducers in one pass over the values, each with the result that reduce() gives.
void stats(std::span<const std::string_view> reducers, const Input& x, std::span<const Tensor> out,
           const ReduceOptions& options = {}, const Context& context = {});

}  // namespace serried
