// Conversions between dtypes.
#pragma once

#include <optional>
#include <variant>

#include "serried/context.h"
#include "serried/rows.h"

namespace serried {

/// A number, a tensor of shape () or, unless the input is dense, a tensor with one factor for each
/// row. A tensor may be on the host when the call is not.
using Scale = std::variant<double, Tensor>;

struct CastOptions {
  Rounding rounding = Rounding::nearest;
  std::optional<Scale> scale{};  ///< Multiplies each element before it is converted.
  bool fill_outside = false;     ///< Otherwise what lies outside the rows of `out` is left alone.
};

/// `out` has the layout and shapes of `x`, and may be `x` itself. The offsets or lengths of `x`
/// count for both. A Batch takes one launch for each pair of dtypes.
void cast(const Input& x, const Input& out, const CastOptions& options = {},
          const Context& context = {});

}  // namespace serried
