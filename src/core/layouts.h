// The checks that depend on an input's layout. None of them reads offsets or lengths.
#pragma once

#include "core/message.h"
#include "rules/rows.h"
#include "serried/rows.h"

namespace serried {

IndexArray index_array(const Tensor& vector);

Rows rows_of(const Ragged& x);
Rows rows_of(const Padded& x);

void check_packed_values(const Tensor& values);
void check_structure(const Ragged& x);
void check_structure(const Padded& x);

/// Every tensor of `x` is on `device`.
void check_device(const Input& x, Device device);
void check_device(const BatchTable& batch, Label label, Device device);

/// `out` overlaps no member of the batch called `name`.
void check_disjoint(const Tensor& out, Label label, const BatchTable& batch, const char* name);

/// `out` overlaps no tensor of `x`.
void check_disjoint(const Tensor& out, Label label, const Input& x);

}  // namespace serried
