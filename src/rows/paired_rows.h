// Operands whose rows go together element by element, though each has its own offsets or lengths.
#pragma once

#include "base/message.h"
#include "rows/rows.h"

namespace serried {

/// Whether both are the very same offsets or lengths over as many places. Reads no entry.
bool are_same_rows(const Rows& a, const Rows& b);

/// Each row is as long as the model's. Both have one layout, as many rows, and are on the host.
void check_equal_lengths(const Rows& rows, Label label, const Rows& model, Label model_label);

/// How many places each element lies behind its partner, once the lengths are known to be equal.
inline int64_t places_behind(const Rows& rows, const Rows& model) {
  return rows.start(0) - model.start(0);
}

}  // namespace serried
