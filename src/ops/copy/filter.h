// Expand, compress and take_rows. Errors from here do not name the operator yet.
#pragma once

#include "serried/filter.h"

namespace serried::ops {

/// The shape of a new operand in the rows of `like`, or of its values or data.
Dims expanded_shape(const Tensor& per_row, const Input& like);
void expand(const Tensor& per_row, const Input& out, const ExpandOptions& options,
            const Context& context);

RaggedSpec compress_result(const Input& x);
void compress(const Input& x, const Input& mask, const Ragged& out, const Context& context);

/// With room for all of `x`. It checks the form of `chosen`, and so comes before the others.
RaggedSpec take_rows_bound(const Input& x, const Tensor& chosen);
/// Waits for a GPU.
std::int64_t take_rows_size(const Input& x, const Tensor& indices, const Context& context);
void take_rows(const Input& x, const Tensor& chosen, const Ragged& out, const Context& context);

/// Refuses indices on the host that are no rows.
void check_row_indices(const Input& x, const Tensor& chosen);

}  // namespace serried::ops
