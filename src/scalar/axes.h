// From a flat row-major index to an offset in memory.
#pragma once

#include "scalar/scalar.h"

namespace serried {

/// How many axes may remain in one group after neighbours were merged.
constexpr int kMaxAxes = 8;

/// Divides non-negative numbers by multiplying, as 64-bit division is slow on a GPU.
struct Divisor {
  int64_t value;
  uint64_t multiplier;
  int shift;

  [[nodiscard]] int64_t divide(int64_t n) const {
    return static_cast<int64_t>(high_product(n, multiplier) >> shift);
  }

  /// As divide(), but the divisor may be 1.
  [[nodiscard]] int64_t quotient(int64_t n) const { return value == 1 ? n : divide(n); }
};

/// One tensor's steps along an Axes, in elements.
struct Strides {
  int64_t along[kMaxAxes];
};

/// Nested axes, innermost first. There is always at least one.
struct Axes {
  int count;
  Divisor sizes[kMaxAxes];

  [[nodiscard]] int64_t offset(int64_t index, const Strides& strides) const {
    int64_t offset = 0;
    int axis = 0;
    SERRIED_NO_UNROLL
    for (; axis + 1 < count; ++axis) {
      const int64_t outer = sizes[axis].divide(index);
      offset += (index - outer * sizes[axis].value) * strides.along[axis];
      index = outer;
    }
    return offset + index * strides.along[axis];
  }
};

/// Leads from the first value of a row to the others.
struct Walk {
  Axes axes;
  Strides strides;

  [[nodiscard]] int64_t offset(int64_t index) const { return axes.offset(index, strides); }
};

}  // namespace serried
