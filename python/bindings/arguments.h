// Python arguments as the operators' own types.
#pragma once

#include "bindings/call.h"
#include "serried/reduce.h"

namespace serried::python {

/// The rows of `x`, in whichever layout.
Input read_input(Call& call, nb::handle x);

/// An integer, or a tuple or list of them.
Dims read_axes(nb::handle object);

bool read_flag(nb::handle object, Label label);
double read_real(nb::handle object, Label label);

Scalar read_scalar(nb::handle object, Label label);

}  // namespace serried::python
