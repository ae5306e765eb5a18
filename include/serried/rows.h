// The layouts in which operators take their rows.
#pragma once

#include "serried/context.h"
#include "serried/tensor.h"

namespace serried {

/// Packed rows: row i is values[offsets[i]:offsets[i + 1]].
struct Ragged {
  Tensor values;   ///< [N, features...]
  Tensor offsets;  ///< [rows + 1], int32 or int64
};

/// Throws ValueError at the first offset that is negative, falls or passes the end. Waits for the
/// GPU. Operators do not validate: bad offsets give unspecified results, but touch no other memory.
void validate(const Ragged& rows, const Context& context = {});

}  // namespace serried
