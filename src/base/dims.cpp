#include "base/dims.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "base/message.h"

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

Divisor make_divisor(int64_t value) {
  if (value < 2) return {value, 0, 0};  // never divided by: such axes are dropped, or empty
  // Granlund and Montgomery's multiplier for dividends of 63 bits.
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(value - 1)));
  const auto multiplier = static_cast<uint64_t>((__uint128_t{1} << (63 + bits)) / value) + 1;
  return {value, multiplier, bits - 1};
}

Axes merge_axes(const Dims& shape, const Dims& chosen, std::span<const MergeOperand> operands) {
  Axes axes{};
  for (const MergeOperand& operand : operands) operand.merged->along[0] = 1;
  for (int i = chosen.size() - 1; i >= 0; --i) {
    const auto axis = static_cast<int>(chosen[i]);
    if (shape[axis] == 1) continue;
    const int last = axes.count - 1;
    const auto continues = [&](const MergeOperand& operand) {
      return (*operand.strides)[axis] == operand.merged->along[last] * axes.sizes[last].value;
    };
    if (last >= 0 && std::ranges::all_of(operands, continues)) {
      axes.sizes[last].value *= shape[axis];
      continue;
    }
    if (axes.count == kMaxAxes) {
      fail<ValueError>("a tensor of shape ", shape, " has more than ", kMaxAxes,
                       " axes whose strides cannot be merged; pass a contiguous copy, with the "
                       "axes that go together side by side");
    }
    for (const MergeOperand& operand : operands) {
      operand.merged->along[axes.count] = (*operand.strides)[axis];
    }
    axes.sizes[axes.count++].value = shape[axis];
  }
  if (axes.count == 0) axes.sizes[axes.count++].value = 1;
  for (int i = 0; i + 1 < axes.count; ++i) axes.sizes[i] = make_divisor(axes.sizes[i].value);
  return axes;
}

Walk make_walk(const Tensor& tensor, const Dims& chosen) {
  Walk walk{};
  const MergeOperand operand{&tensor.strides, &walk.strides};
  walk.axes = merge_axes(tensor.shape, chosen, {&operand, 1});
  return walk;
}

}  // namespace serried
