// Arguments that are a number, a list of numbers or an array.
#pragma once

#include <optional>
#include <vector>

#include "bindings/arguments.h"
#include "bindings/call.h"
#include "bindings/classes.h"

namespace serried::python {

/// Gives nothing for a single number. The entries of a list go through `read(entry, label)` into
/// `listed`, where they are seen as `dtype`.
template <class Number, class Read>
std::optional<Tensor> read_numbers(Call& call, nb::handle object, const char* name, DType dtype,
                                   std::vector<Number>& listed, Read read) {
  if (is_list_or_tuple(object)) {
    for (const nb::handle entry : object) listed.push_back(read(entry, {name, std::ssize(listed)}));
    return Tensor::contiguous(listed.data(), dtype, {std::ssize(listed)});
  }
  if (find_library(object) == nullptr || is_a(object, classes().numpy_scalar)) return std::nullopt;
  return call.input(object, name);
}

/// Copies numbers on the host to the call's GPU. `check()` comes first, while it needs no wait.
template <class Check>
Tensor for_device(Call& call, const Tensor& numbers, Check check) {
  if (!call.device().is_cuda() || numbers.device.is_cuda()) return numbers;
  check();
  return call.upload(numbers);
}

}  // namespace serried::python
