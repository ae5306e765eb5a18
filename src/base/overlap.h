// Whether tensors share memory.
#pragma once

#include <cstdint>

#include "serried/tensor.h"

namespace serried {

/// The addresses from a tensor's first byte to just past its last. Empty tensors have none.
struct ByteRange {
  std::intptr_t begin = 0;
  std::intptr_t end = 0;

  [[nodiscard]] bool intersects(ByteRange other) const {
    return begin < other.end && other.begin < end;
  }
  [[nodiscard]] bool empty() const { return begin == end; }
  /// The least range that holds both.
  [[nodiscard]] ByteRange around(ByteRange other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

ByteRange byte_range(const Tensor& tensor);

/// Gives that stride of the tensor, in bytes, of which its elements fill the least part; 0 if none.
std::int64_t sparsest_period(const Tensor& tensor);

/// The bytes that a tensor spans when addresses are taken modulo `period`.
std::int64_t width_modulo(const Tensor& tensor, std::int64_t period);

/// Whether the two have one shape, and each element lies in the same bytes in both.
bool coincide(const Tensor& a, const Tensor& b);

/// True if the byte ranges intersect, unless the two are plainly disjoint slices of one array.
bool overlap(const Tensor& a, const Tensor& b);

/// True unless the strides plainly give every element its own address.
bool overlaps_itself(const Tensor& tensor);

}  // namespace serried
