#include "ops/update/track.h"

#include <utility>

#include "base/dims.h"

namespace serried::update {

Track still_track(const Dims& shape) {
  Track track;
  for (int axis = 0; axis < shape.size(); ++axis) track.strides.push_back(0);
  return track;
}

Track compact_track(const Dims& shape, const Dims& order, uint32_t reduced, int64_t step) {
  Track track = still_track(shape);
  const auto place = [&](int axis) {
    if (shape[axis] != 1) track.strides[axis] = std::exchange(step, step * shape[axis]);
  };
  bool placed = false;
  for (int i = order.size() - 1; i >= 0; --i) {
    const auto axis = static_cast<int>(order[i]);
    if ((reduced >> axis & 1) == 0) {
      place(axis);
    } else if (!std::exchange(placed, true)) {
      for (int inner = shape.size() - 1; inner >= 0; --inner) {
        if ((reduced >> inner & 1) != 0) place(inner);
      }
    }
  }
  return track;
}

Track row_major_track(const Dims& shape, int64_t step) {
  return compact_track(shape, axis_range(0, shape.size()), 0, step);
}

}  // namespace serried::update
