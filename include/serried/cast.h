// Conversions between dtypes.
#pragma once

#include <optional>
#include <variant>

#include "serried/context.h"
#include "serried/rows.h"

namespace serried {

/// A number, a tensor of shape () or, unless the input is dense, a tensor with one factor for each
/// row. A tensor may be on the host when the call is not, except one for the rows of a Ragged or a
/// Padded that is rounded at random.
using Scale = std::variant<double, Tensor>;

/// Any 64 bits, or an integer tensor of shape () on the call's device.
using RandomKey = std::variant<Scalar, Tensor>;

struct CastOptions {
  Rounding rounding = Rounding::nearest;
  std::optional<Scale> scale{};  ///< Multiplies each element before it is converted.
  bool fill_outside = false;     ///< Otherwise what lies outside the rows of `out` is left alone.
  /// Stochastic rounding needs both, and no other takes them.
  std::optional<RandomKey> seed{};
  std::optional<RandomKey> counter{};
};

/// `out` has the layout and shapes of `x`, and may be `x` itself. The offsets or lengths of `x`
/// count for both. A Batch takes one launch for each pair of dtypes.
void cast(const Input& x, const Input& out, const CastOptions& options = {},
          const Context& context = {});

}  // namespace serried
