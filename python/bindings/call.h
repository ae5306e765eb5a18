// One call from Python: its arrays, the stream it runs on, and the library its results come from.
#pragma once

#include <functional>
#include <vector>

#include "bindings/array.h"
#include "serried/context.h"

namespace serried::python {

/// On a GPU each library has its own current stream, and a call runs on one.
void check_same_library(const Library& library, Label label, const Library& expected);

class Call {
 public:
  /// The first array decides the call's device and library. With none, they are the CPU and NumPy.
  Tensor input(nb::handle object, Label label);
  Tensor output(nb::handle object, Label label);

  /// For inputs that were imported beforehand.
  void join(const Library& library, Device device, Label label);

  void hold(nb::object owner) { owners_.push_back(std::move(owner)); }

  /// Has run() tell autograd of a write to a PyTorch tensor, or to a list of them.
  void mark_written(const Library& torch, nb::handle tensors) {
    written_tensors_.emplace_back(&torch, nb::borrow(tensors));
  }

  /// A new array of the call's library, on its device.
  std::pair<nb::object, Tensor> allocate(const TensorSpec& spec);

  /// A new int64 vector, or int32 if results are narrowed.
  std::pair<nb::object, Tensor> allocate_indices(std::int64_t size);

  /// A copy of a host vector of indices, in the call's library and on its device.
  std::pair<nb::object, Tensor> place_indices(const Tensor& host);

  /// Whether the library has no 64-bit arrays, as JAX by default.
  [[nodiscard]] bool narrows_results() const;
  [[nodiscard]] DType result_dtype(DType wanted) const;

  [[nodiscard]] Device device() const { return device_; }

  /// Runs `body` on the library's current stream, without the GIL.
  void run(const std::function<void(const Context&)>& body);

 private:
  [[nodiscard]] const Library& library() const {
    return library_ != nullptr ? *library_ : numpy_library();
  }
  Array import_checked(nb::handle object, Label label);

  const Library* library_ = nullptr;
  Device device_;
  std::vector<nb::object> owners_;
  std::vector<std::pair<const Library*, nb::object>> written_tensors_;
};

}  // namespace serried::python
