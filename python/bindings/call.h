// One call from Python: its arrays, the stream it runs on, and the library its results come from.
#pragma once

#include <functional>
#include <vector>

#include "bindings/array.h"
#include "serried/context.h"

namespace serried::python {

class Call {
 public:
  /// The first array decides the call's device and library.
  Tensor input(nb::handle object, Label label);
  Tensor output(nb::handle object, Label label);

  /// For inputs that were imported beforehand.
  void join(const Library& library, Device device, Label label);

  /// A new array of the call's library, on its device.
  std::pair<nb::object, Tensor> allocate(const TensorSpec& spec);

  /// Whether the library has no 64-bit arrays, as JAX by default.
  [[nodiscard]] bool narrows_results() const;

  [[nodiscard]] Device device() const { return device_; }

  /// Runs `body` on the library's current stream, without the GIL.
  void run(const std::function<void(const Context&)>& body);

 private:
  Array import_checked(nb::handle object, Label label);

  const Library* library_ = nullptr;
  Device device_;
  std::vector<nb::object> export_owners_;
  std::vector<std::pair<const Library*, nb::handle>> written_tensors_;
};

}  // namespace serried::python
