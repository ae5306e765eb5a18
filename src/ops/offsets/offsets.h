// Validating and converting what describes rows. Errors from here do not name an operator yet.
#pragma once

#include "base/message.h"
#include "serried/rows.h"

namespace serried::ops {

// These read the indices, which must be on the context's device, and wait for it.
int64_t read_index(const Tensor& indices, int64_t i, const Context& context);
void validate_offsets(const Tensor& offsets, int64_t values, const Context& context);
void validate_lengths(const Tensor& lengths, int64_t capacity, const Context& context);
/// Validates that no row is longer than `capacity`.
void validate_capacity(const Ragged& rows, int64_t capacity, const Context& context);
void validate_row_ids(const Tensor& sorted_ids, int64_t rows, const Context& context);
/// Validates the lengths of packed rows, whose running sum is `offsets`.
void validate_packed_lengths(const Tensor& lengths, const Tensor& offsets, int64_t values,
                             const Context& context);

// These do what the functions of the same names in serried/rows.h do.
void offsets_from_lengths(const Tensor& lengths, const Tensor& offsets, const Context& context);
void offsets_from_row_ids(const Tensor& sorted_ids, const Tensor& offsets, const Context& context);

/// Without `fills_outside`, the places outside the rows must hold -1 already.
void row_ids(const Ragged& rows, const Tensor& out, bool fills_outside, const Context& context);

/// Writes each row's length, or `most` if that is less. Checks nothing.
void row_lengths(const Ragged& rows, int64_t most, const Tensor& out, const Context& context);

/// Copies a strided host vector to a contiguous one on the context's device, without waiting.
void copy_host_indices(const Tensor& from, const Tensor& to, const Context& context);

}  // namespace serried::ops
