// Python arguments as the operators' own types.
#pragma once

#include "bindings/call.h"
#include "serried/reduce.h"

namespace serried::python {

/// The rows of `x`, in whichever layout.
Ragged read_rows(Call& call, nb::handle x);

Scalar read_scalar(nb::handle object, Label label);

}  // namespace serried::python
