// Cast, as the bindings need it. Errors from here do not name an operator yet.
#pragma once

#include "rows/packed_layout.h"
#include "serried/cast.h"

namespace serried::ops {

void cast(const Input& x, const Input& out, const CastOptions& options, const Context& context);

/// Lays out a new result with the shapes of `x`.
std::shared_ptr<const PackedLayout> cast_layout(const BatchTable& x, DType dtype);

/// Not for stochastic rounding.
void cast(const BatchTable& x, const Destinations& out, const CastOptions& options,
          const Context& context);

}  // namespace serried::ops
