// Python's arrays, layouts and lists as a call's inputs and outputs.
#pragma once

#include <optional>

#include "bindings/batch.h"
#include "bindings/call.h"
#include "ops/repack.h"

namespace serried::python {

/// In whichever layout. The offsets or lengths of such an output are not written.
Input read_operand(Call& call, nb::handle object, const char* name, Role role);

Batch read_batch(Call& call, nb::handle object, const char* name, Role role);

// The offsets or lengths of these outputs are written too.
Ragged read_ragged(Call& call, nb::handle object, Label label, Role role);
Padded read_padded(Call& call, nb::handle object, Label label, Role role);

/// A new operand in the rows of `model`, whose Python object is `object`. Its elements have `spec`
/// or, in a Batch, that dtype and the model's shapes.
std::pair<nb::object, Input> allocate_like(Call& call, nb::handle object, const Input& model,
                                           const TensorSpec& spec);

/// `out`, or else allocate_like() with `spec()`.
template <class Spec>
std::pair<nb::object, Input> output_like(Call& call, nb::handle out, nb::handle object,
                                         const Input& model, Spec spec) {
  if (out.is_none()) return allocate_like(call, object, model, spec());
  return {nb::borrow(out), read_operand(call, out, "out", Role::output)};
}

/// Allocates a Ragged or a Padded, and leaves its two arrays in `result`.
template <class Layout>
Layout allocate_rows(Call& call, DType dtype, const ops::RowsSpec& spec, nb::object& result) {
  const auto values = call.allocate({call.result_dtype(dtype), spec.shape});
  const auto indices = call.allocate_indices(spec.indices);
  result = nb::make_tuple(values.first, indices.first);
  return {values.second, indices.second};
}

/// That of its elements. The tensors of a Batch must agree.
DType dtype_of(const Input& x, const char* name);

/// If both `dtype` and `out` were given, they agree.
inline void check_chosen_dtype(std::optional<DType> chosen, DType actual, Label label) {
  if (chosen && *chosen != actual)
    fail<TypeError>(label, " has dtype ", actual, ", but dtype is ", *chosen);
}

inline std::optional<DType> read_chosen_dtype(nb::handle dtype) {
  return dtype.is_none() ? std::nullopt : std::optional(parse_dtype(dtype, "dtype"));
}

}  // namespace serried::python
