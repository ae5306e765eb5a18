// Python's arrays, layouts and lists as a call's inputs and outputs.
#pragma once

#include <optional>

#include "bindings/batch.h"
#include "bindings/call.h"
#include "ops/copy/repack.h"

namespace serried::python {

/// In whichever layout. The offsets or lengths of such an output are not written.
Input read_operand(Call& call, nb::handle object, const char* name, Role role);

Batch read_batch(Call& call, nb::handle object, const char* name, Role role);

// The offsets or lengths of these outputs are written too.
Ragged read_ragged(Call& call, nb::handle object, Label label, Role role);
Padded read_padded(Call& call, nb::handle object, Label label, Role role);

struct Output {
  nb::object object;
  Input operand;
  bool needs_fill;  ///< It is new, and the operator has to write what lies outside its rows.
};

/// A new operand in the rows of `model`, which is no Batch. Its object is the array of elements.
Output allocate_elements(Call& call, const Input& model, const TensorSpec& spec, Blank outside);

/// A new operand in the rows of `model`, whose Python object is `object`. Its elements have `spec`
/// or, in a Batch, that dtype and the model's shapes.
Output allocate_like(Call& call, nb::handle object, const Input& model, const TensorSpec& spec,
                     Blank outside);

/// `out`, or else allocate_like() with `spec()`.
template <class Spec>
Output output_like(Call& call, nb::handle out, nb::handle object, const Input& model, Spec spec,
                   Blank outside = Blank::zeros) {
  if (out.is_none()) return allocate_like(call, object, model, spec(), outside);
  return {nb::borrow(out), read_operand(call, out, "out", Role::output), false};
}

/// Indices for a call's device, to which they are copied if they are on the host. `check(host)`
/// comes first, as only there it needs no wait.
template <class Check>
Tensor indices_for_device(Call& call, nb::handle object, const char* name, Check check) {
  const Tensor given = call.indices(object, name);
  if (!call.device().is_cuda() || given.device.is_cuda()) return given;
  check(given);
  return call.upload(given);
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
