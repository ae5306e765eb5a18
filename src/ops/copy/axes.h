// The axes along which one tensor is copied to another.
#pragma once

#include <array>
#include <vector>

#include "ops/copy/rules.h"
#include "serried/tensor.h"

namespace serried {

/// Merged axes, innermost first. There is always one to start with.
class CopyAxes {
 public:
  /// The `chosen` axes, outermost first, of two tensors. Sizes are those of `to`.
  CopyAxes(const Tensor& from, const Tensor& to, const Dims& chosen);

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] int64_t size(int axis) const { return axes_[axis].size.value; }
  [[nodiscard]] Ends step(int axis) const { return axes_[axis].step; }

  /// Whether the innermost axis has adjacent elements on both sides.
  [[nodiscard]] bool runs_adjacent() const {
    return step(0).from == element_.from && step(0).to == element_.to;
  }

  void remove(int axis);

  /// Adds the axes to those of a table.
  Route append_to(std::vector<CopyAxis>& table) const;

  /// Likewise, but with no axes where all elements are adjacent.
  Route route_to_elements(std::vector<CopyAxis>& table) const {
    return count_ == 1 && runs_adjacent() ? Route{} : append_to(table);
  }

 private:
  std::array<CopyAxis, kMaxAxes> axes_{};
  int count_;
  Ends element_;
};

}  // namespace serried
