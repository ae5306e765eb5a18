// Running sums and their like, and softmax. docs/numerics.md has their orders.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

#include "serried/context.h"
#include "serried/rows.h"

namespace serried {

struct SoftmaxOptions {
  std::optional<std::int64_t> axis = -1;  ///< For a dense input. Without one, it is a single row.
  bool fill_outside = false;      ///< Otherwise what lies outside the rows of `out` is left alone.
  std::optional<DType> dtype{};   ///< The result's, a float. By default it is the input's.
  std::optional<double> empty{};  ///< Fills a row that has nothing above -inf, instead of NaN.
};

/// One number, or an operand with the layout and shapes of the input, read by their own offsets or
/// lengths.
using Decay = std::variant<double, Input>;

struct ScanOptions {
  std::optional<std::int64_t> axis = -1;  ///< Likewise, and the result then has one axis.
  bool exclusive = false;                 ///< An element does not count toward its own result.
  bool reverse = false;                   ///< From the end of each row.
  std::optional<DType> dtype{};           ///< The result's. Widens the accumulator if it is wider.
  bool fill_outside = false;
  std::optional<Decay> decay{};  ///< For a sum: y[i] = x[i] + decay[i] * y[i - 1].
};

/// The dtype of `out`, and its shape, or that of its values or data. It has the layout of `x`.
TensorSpec scan_result(std::string_view reducer, const Input& x, const ScanOptions& options = {});

/// `reducer` is sum, prod, min or max. `out` may be `x` itself, whose offsets or lengths count for
/// both.
void scan(std::string_view reducer, const Input& x, const Input& out,
          const ScanOptions& options = {}, const Context& context = {});

/// `x` has floats. `out` has its layout and shapes, and may be `x` itself.
void softmax(const Input& x, const Input& out, const SoftmaxOptions& options = {},
             const Context& context = {});
void log_softmax(const Input& x, const Input& out, const SoftmaxOptions& options = {},
                 const Context& context = {});

}  // namespace serried
