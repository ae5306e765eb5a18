#include "base/overlap.h"

#include <cstdlib>

namespace serried {
namespace {

std::int64_t byte_step(const Tensor& tensor, int axis) {
  return tensor.shape[axis] > 1 ? std::abs(tensor.strides[axis]) * info(tensor.dtype).bytes : 0;
}

/// Slices such as two columns take turns: in each period of some stride, each keeps to its part.
bool take_turns(const Tensor& a, const Tensor& b) {
  const std::int64_t distance = byte_range(b).begin - byte_range(a).begin;
  for (int axis = 0; axis < a.rank(); ++axis) {
    const std::int64_t period = byte_step(a, axis);
    if (period == 0) continue;
    const std::int64_t phase = (distance % period + period) % period;
    if (width_modulo(a, period) <= phase && phase + width_modulo(b, period) <= period) return true;
  }
  return false;
}

}  // namespace

ByteRange byte_range(const Tensor& tensor) {
  if (tensor.size() == 0) return {};
  const auto first = reinterpret_cast<std::intptr_t>(tensor.data);
  ByteRange range{first, first + info(tensor.dtype).bytes};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t reach =
        (tensor.shape[axis] - 1) * tensor.strides[axis] * info(tensor.dtype).bytes;
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

std::int64_t width_modulo(const Tensor& tensor, std::int64_t period) {
  std::int64_t width = info(tensor.dtype).bytes;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    width += byte_step(tensor, axis) % period * (tensor.shape[axis] - 1);
  }
  return width;
}

std::int64_t sparsest_period(const Tensor& tensor) {
  std::int64_t best = 0;
  double least_share = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t period = byte_step(tensor, axis);
    if (period == 0) continue;
    const double share =
        static_cast<double>(width_modulo(tensor, period)) / static_cast<double>(period);
    if (best != 0 && share >= least_share) continue;
    best = period;
    least_share = share;
  }
  return best;
}

bool coincide(const Tensor& a, const Tensor& b) {
  if (a.data != b.data || info(a.dtype).bytes != info(b.dtype).bytes || a.shape != b.shape)
    return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

bool overlap(const Tensor& a, const Tensor& b) {
  return byte_range(a).intersects(byte_range(b)) && !take_turns(a, b) && !take_turns(b, a);
}

bool overlaps_itself(const Tensor& tensor) {
  if (tensor.is_contiguous()) return false;
  // Each axis must step past all that the axes with smaller steps can reach.
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t step = byte_step(tensor, axis);
    std::int64_t reach = 0;
    for (int other = 0; other < tensor.rank(); ++other) {
      const std::int64_t other_step = byte_step(tensor, other);
      if (other != axis && other_step <= step) reach += other_step * (tensor.shape[other] - 1);
    }
    if (tensor.shape[axis] > 1 && step <= reach) return true;
  }
  return false;
}

}  // namespace serried
