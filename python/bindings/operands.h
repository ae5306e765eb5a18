// Python's arrays, layouts and lists as a call's inputs and outputs.
#pragma once

#include <optional>

#include "bindings/batch.h"
#include "bindings/call.h"
#include "bindings/classes.h"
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

/// A Ragged that an operator gives new rows: `out`, or else a new one of `dtype()`.
class RaggedResult {
 public:
  template <class GetDType>
  RaggedResult(Call& call, nb::handle out, const ops::RowsSpec& spec, GetDType dtype) {
    if (!out.is_none()) {
      rows = read_ragged(call, out, "out", Role::output);
      object_ = nb::borrow(out);
      return;
    }
    const auto values = call.allocate({call.result_dtype(dtype()), spec.shape});
    const auto offsets = call.allocate_indices(spec.indices);
    rows = {values.second, offsets.second};
    object_ = new_ragged(values.first, offsets.first, false);
  }

  /// Once it is written. With `is_bounded`, its buffer may be longer than its rows.
  [[nodiscard]] nb::object finish(bool is_bounded) const {
    if (is_bounded) nb::setattr(object_, classes().is_bounded, Py_True);
    return object_;
  }

  Ragged rows;

 private:
  nb::object object_;
};

/// The axis that the rows of `x` run along. A caller's own -1 is refused if it could mean another.
std::optional<std::int64_t> read_axis(nb::handle axis, const Input& x);

/// A mask that is a plain tensor lies over the values or the data of `x`.
Input laid_over(const Input& x, const Input& mask);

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
