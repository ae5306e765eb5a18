// Overlap between the tensors of two batches.
#pragma once

#include "rows/batch_table.h"

namespace serried {

/// No member of `out` overlaps itself, another, or a member of `x`, which may be null. With
/// `in_place`, it may coincide with the member of `x` at its own position.
void check_batch_outputs(const BatchTable& out, const BatchTable* x, const char* x_name = "x",
                         bool in_place = false);

}  // namespace serried
