// The checks that depend on an input's layout, and on two inputs whose rows go together. Only
// check_equal_lengths() and places_behind() read offsets or lengths.
#pragma once

#include "base/message.h"
#include "rows/rows.h"
#include "serried/rows.h"

namespace serried {

IndexArray index_array(const Tensor& vector);

Rows rows_of(const Ragged& x);
Rows rows_of(const Padded& x);

void check_packed_values(const Tensor& values);
void check_structure(const Ragged& x);
void check_structure(const Padded& x);

/// Calls `visit(tensor, label)` for the tensors of any input but a Batch.
template <class Visit>
void for_each_part(const Input& x, const char* name, Visit visit) {
  if (const auto* dense = std::get_if<Tensor>(&x)) {
    visit(*dense, name);
  } else if (const auto* ragged = std::get_if<Ragged>(&x)) {
    visit(ragged->values, "values");
    visit(ragged->offsets, "offsets");
  } else if (const auto* padded = std::get_if<Padded>(&x)) {
    visit(padded->data, "data");
    visit(padded->lengths, "lengths");
  }
}

/// Checks that every tensor of `x` is on `device`.
void check_device(const Input& x, Device device, const char* name = "x");
void check_device(const BatchTable& batch, Label label, Device device);

/// Checks that `out` overlaps no member of the batch called `name`.
void check_disjoint(const Tensor& out, Label label, const BatchTable& batch, const char* name);

/// Checks that `out` overlaps no tensor of `x`.
void check_apart_from(const Tensor& out, Label label, const Input& x, const char* name = "x");

/// Checks that neither the values nor the offsets of `out` overlap a tensor of `x`.
void check_apart_from(const Ragged& out, const Input& x, const char* name = "x");

/// Whether both are the very same offsets or lengths over as many places. Reads no entry.
bool are_same_rows(const Rows& a, const Rows& b);

/// Checks that each row is as long as the model's. Both are on the host, with one layout and count.
void check_equal_lengths(const Rows& rows, Label label, const Rows& model, Label model_label);

/// How many places each element lies behind its partner, once the lengths are known to be equal.
inline int64_t places_behind(const Rows& rows, const Rows& model) {
  return rows.start(0) - model.start(0);
}

}  // namespace serried
