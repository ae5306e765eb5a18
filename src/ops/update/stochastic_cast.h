// A cast that rounds at random. It needs each element's index, which updates know and copies do
// not.
#pragma once

#include "serried/cast.h"

namespace serried::ops {

/// The layouts, the device of `x` and the scale have been checked.
void cast_at_random(const Input& x, Input out, const CastOptions& options, const Context& context);

/// Refuses what stochastic rounding lacks, or another rounding has no use for.
void check_rounding(const CastOptions& options);

}  // namespace serried::ops
