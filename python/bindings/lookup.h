// A Lookup reaches a binding in parts. The other arguments of its records serve the backward pass.
#pragma once

#include "bindings/arguments.h"
#include "bindings/operands.h"
#include "rows/lookup.h"

namespace serried::python {

inline Lookup read_lookup(Call& call, nb::handle table, nb::handle ids, nb::handle weights) {
  const Tensor entries = call.input(table, "table");
  Lookup lookup(entries, {read_ragged(call, ids, "links", Role::input), entries.shape[0]});
  if (!weights.is_none()) lookup.weights = call.input(weights, "weights");
  return lookup;
}

/// Without its shares.
SlopeOperands slope_operands(std::string_view formula, std::string_view kind, bool skips_nan,
                             const Tensor& near);

/// Adds up a formula of rows/linking.h: over each row, or for `weight_slope` along the last axis.
void add_slopes(const CheckedLookup& lookup, const SlopeOperands& slopes, const Tensor& out,
                const Context& context);

}  // namespace serried::python
