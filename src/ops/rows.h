// Validating the layouts. Errors from here do not name an operator yet.
#pragma once

#include "serried/rows.h"

namespace serried::ops {

/// Reads the offsets on their own device, which must be the context's.
void validate_offsets(const Ragged& x, const Context& context);

/// Copies a strided host vector to a contiguous one on the context's device, without waiting.
void copy_host_indices(const Tensor& from, const Tensor& to, const Context& context);

}  // namespace serried::ops
