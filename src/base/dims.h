// Shapes, lists of axes, and the merging of axes that tensors cross with one stride.
#pragma once

#include <span>

#include "scalar/axes.h"
#include "serried/tensor.h"

namespace serried {

/// The axes from `first` up to `end`.
Dims axis_range(int first, int end);

Dims followed_by(Dims first, const Dims& rest);

std::int64_t product(const Dims& shape);

/// All axes, outermost in memory first.
Dims by_falling_stride(const Dims& strides);

Divisor make_divisor(int64_t value);

/// A tensor's strides, and where to put its strides along the merged axes.
struct MergeOperand {
  const Dims* strides;
  Strides* merged;
};

/// Takes the axes of `shape` that `chosen` lists, outermost first. Drops those of size 1, and joins
/// neighbours that every operand crosses with one stride.
Axes merge_axes(const Dims& shape, const Dims& chosen, std::span<const MergeOperand> operands);

/// The walk over the `chosen` axes of one tensor.
Walk make_walk(const Tensor& tensor, const Dims& chosen);

}  // namespace serried
