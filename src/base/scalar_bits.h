// A caller's number as an element of some dtype.
#pragma once

#include "base/message.h"
#include "serried/tensor.h"

namespace serried {

bool holds_exactly(DType dtype, const Scalar& scalar);

/// The element's bits, or those of its real half. Floats are rounded; a number that an integer or
/// bool cannot hold is refused.
std::uint64_t scalar_bits(const Scalar& scalar, DType dtype, Label label);

}  // namespace serried
