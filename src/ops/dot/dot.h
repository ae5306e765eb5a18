// Dot products and copies of a Lookup's rows, as the bindings need them. Errors from here do not
// name an operator yet.
#pragma once

#include "rows/lookup.h"

namespace serried::ops {

/// The Lookup has the formula `weight_slope`. `out` is as for a dot product.
void add_slopes(const CheckedLookup& x, const Tensor& near, const Tensor& out,
                const Context& context);

/// Writes the rows' places of `out`, which has a place for each of the links', and zeroes the rest.
void copy_rows(const CheckedLookup& x, const Tensor& out, const Context& context);

}  // namespace serried::ops
