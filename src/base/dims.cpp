#include "base/dims.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace serried {

Dims axis_range(int first, int end) {
  Dims axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Dims followed_by(Dims first, const Dims& rest) {
  for (const int64_t dim : rest) first.push_back(dim);
  return first;
}

int64_t product(const Dims& shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
}

Dims by_falling_stride(const Dims& strides) {
  Dims order = axis_range(0, strides.size());
  const auto key = [&](int64_t axis) {
    return std::pair(-std::abs(strides[static_cast<int>(axis)]), axis);
  };
  std::ranges::sort(std::span(&order[0], order.size()), {}, key);
  return order;
}

}  // namespace serried
