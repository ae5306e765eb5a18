// Overlap among many tensors, without trying every pair.
#pragma once

#include "core/batch_table.h"

namespace serried {

/// No member of `out` overlaps itself, another, or a member of `x`, unless it coincides with the
/// member of `x` at its own position. `x` may be null.
void check_batch_outputs(const BatchTable& out, const BatchTable* x);

}  // namespace serried
