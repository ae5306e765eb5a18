// What the bindings check of take_rows before its indices go to a GPU.
#pragma once

#include "serried/filter.h"

namespace serried::ops {

/// Gives a result with room for all of `x`. It checks the form of `chosen`, and so comes first.
RaggedSpec take_rows_bound(const Input& x, const Tensor& chosen);

/// Refuses indices on the host that are no rows.
void check_row_indices(const Input& x, const Tensor& chosen);

}  // namespace serried::ops
