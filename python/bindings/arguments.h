// Python numbers and flags as the operators' own types.
#pragma once

#include "bindings/library.h"

namespace serried::python {

std::int64_t read_integer(nb::handle object, Label label);

/// An integer, or a tuple or list of them.
Dims read_axes(nb::handle object);

bool read_flag(nb::handle object, Label label);
double read_real(nb::handle object, Label label);

Scalar read_scalar(nb::handle object, Label label);

}  // namespace serried::python
