// Python numbers and flags as the operators' own types.
#pragma once

#include <optional>
#include <vector>

#include "bindings/library.h"

namespace serried::python {

inline bool is_list_or_tuple(nb::handle object) {
  return PyList_Check(object.ptr()) != 0 || PyTuple_Check(object.ptr()) != 0;
}

std::int64_t read_integer(nb::handle object, Label label);

inline std::optional<std::int64_t> read_optional_integer(nb::handle object, Label label) {
  return object.is_none() ? std::nullopt : std::optional(read_integer(object, label));
}

/// From a list or tuple.
std::vector<std::int64_t> read_integers(nb::handle listed, const char* name);

/// An integer, or a tuple or list of them.
Dims read_axes(nb::handle object);

bool read_flag(nb::handle object, Label label);
double read_real(nb::handle object, Label label);

Scalar read_scalar(nb::handle object, Label label);

Rounding rounding_named(std::string_view name, std::string_view as_given);
Rounding read_rounding(nb::handle object);

}  // namespace serried::python
