// Shapes, and lists of axes.
#pragma once

#include "serried/tensor.h"

namespace serried {

/// The axes from `first` up to `end`.
Dims axis_range(int first, int end);

Dims followed_by(Dims first, const Dims& rest);

std::int64_t product(const Dims& shape);

/// All axes, outermost in memory first.
Dims by_falling_stride(const Dims& strides);

}  // namespace serried
