#include "ops/copy/axes.h"

#include "base/dims.h"

namespace serried {

CopyAxes::CopyAxes(const Tensor& from, const Tensor& to, const Dims& chosen)
    : element_{info(from.dtype).bytes, info(to.dtype).bytes} {
  Strides from_strides{};
  Strides to_strides{};
  const std::array<MergeOperand, 2> operands{
      {{&from.strides, &from_strides}, {&to.strides, &to_strides}}};
  const Axes merged = merge_axes(to.shape, chosen, operands);
  count_ = merged.count;
  for (int i = 0; i < count_; ++i) {
    axes_[i] = {merged.sizes[i],
                {from_strides.along[i] * element_.from, to_strides.along[i] * element_.to}};
  }
}

void CopyAxes::remove(int axis) {
  std::shift_left(axes_.begin() + axis, axes_.begin() + count_--, 1);
}

Route CopyAxes::append_to(std::vector<CopyAxis>& table) const {
  const Route route{static_cast<int>(table.size()), count_};
  table.insert(table.end(), axes_.begin(), axes_.begin() + count_);
  return route;
}

}  // namespace serried
