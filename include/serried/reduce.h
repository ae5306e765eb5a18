// Reductions: one value for each row and feature. docs/operators.md describes each of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

#include "serried/context.h"
#include "serried/rows.h"

namespace serried {

using Scalar = std::variant<std::int64_t, std::uint64_t, double>;

struct ReduceOptions {
  std::optional<DType> dtype{};   ///< The result's dtype. Widens the accumulator if it is wider.
  std::optional<Scalar> empty{};  ///< Replaces the result of an empty row.
};

/// The dtype and shape that `out` must have.
TensorSpec reduce_result(std::string_view reducer, const Ragged& x,
                         const ReduceOptions& options = {});

/// `reducer` is "sum", "prod", "min" or "max". On a GPU this queues the work and returns.
void reduce(std::string_view reducer, const Ragged& x, const Tensor& out,
            const ReduceOptions& options = {}, const Context& context = {});

}  // namespace serried
