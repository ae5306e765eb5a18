// The one place where a Python array becomes a Tensor. Nothing is copied.
#pragma once

#include "bindings/library.h"
#include "serried/tensor.h"

namespace serried::python {

/// Valid while the array and `export_owner` live, and the array keeps its storage.
struct Array {
  Tensor tensor;
  const Library* library = nullptr;
  nb::object export_owner;
  bool read_only = false;
  bool requires_grad = false;
};

/// An array requires grad, or is a stand-in that PyTorch traces with. Nothing has been written.
/// Operators hand such a call to serried.torch, and for all else it is an error.
struct NeedsPyTorch : RuntimeError {
  using RuntimeError::RuntimeError;
};

/// Overwrites `array`, which is large enough to be worth reusing over a list.
void import_array(nb::handle object, Label label, Array& array);

inline Array import_array(nb::handle object, Label label) {
  Array array;
  import_array(object, label, array);
  return array;
}

/// Whether this is a PyTorch tensor that requires grad, while grad mode is on.
bool wants_gradient(nb::handle object);

/// For an array that requires grad. Throws NeedsPyTorch while grad mode is on.
void check_grad_mode(Label label);

/// Whether PyTorch's forward-mode autograd is on, so that tensors may have tangents.
bool is_in_forward_mode(const Library& library);
void check_no_tangent(const Library& torch, nb::handle object, Label label);

/// From a name, any of the libraries' dtype objects, or an array.
DType parse_dtype(nb::handle object, Label label);

}  // namespace serried::python
