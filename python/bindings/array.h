// The one place where a Python array becomes a Tensor.
#pragma once

#include <optional>

#include "bindings/stand_in.h"
#include "serried/tensor.h"

namespace serried::python {

/// Valid while the array and `export_owner` live, and the array keeps its storage.
struct Array {
  Tensor tensor;
  const Library* library = nullptr;
  nb::object export_owner;
  nb::object wrapped;  ///< The array inside a column or a subclass, which must live too.
  std::shared_ptr<const StandIn> stand_in;  ///< If there is one, `tensor` is its, and not read yet.
  bool read_only = false;
  bool requires_grad = false;
};

/// An array requires grad, or is being traced. Nothing has been written. Operators hand such a call
/// to the library's plug-in, and for all else it is an error.
struct NeedsPlugin : RuntimeError {
  using RuntimeError::RuntimeError;
};
struct NeedsPyTorch : NeedsPlugin {
  using NeedsPlugin::NeedsPlugin;
};
struct NeedsJax : NeedsPlugin {
  using NeedsPlugin::NeedsPlugin;
};

/// What is asked of a PyTorch tensor. Each question costs as much as reading the tensor does.
enum class Ask : unsigned char { all, all_but_grad, nothing };

/// Overwrites `array`, which is large enough to be worth reusing over a list.
void import_array(nb::handle object, Label label, Array& array, Ask ask = Ask::all);

inline Array import_array(nb::handle object, Label label) {
  Array array;
  import_array(object, label, array);
  return array;
}

/// The array inside a column or a subclass, or else `object` itself.
nb::object unwrapped(nb::handle object, Label label);

/// Gives integers that are neither int32 nor int64 a stand-in.
void widen_indices(Array& array);

/// Throws NeedsPyTorch if a tracer would miss the call.
void check_not_traced(const Library& torch, Label label);

/// One question for all of them.
bool may_require_grad(const nb::tuple& arrays);

/// Whether this is a PyTorch tensor that requires grad, while grad mode is on.
bool wants_gradient(nb::handle object);

/// For an array that requires grad. Throws NeedsPyTorch while grad mode is on.
void check_grad_mode(Label label);

/// Whether PyTorch's forward-mode autograd is on, so that tensors may have tangents.
bool is_in_forward_mode(const Library& torch);
void check_no_tangent(const Library& torch, nb::handle object, Label label);

std::optional<DType> dtype_named(std::string_view name);

/// From a name, any of the libraries' dtype objects, or an array.
DType parse_dtype(nb::handle object, Label label);

}  // namespace serried::python
