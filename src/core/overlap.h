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
};

ByteRange byte_range(const Tensor& tensor);

/// True if the byte ranges intersect, unless the two are plainly disjoint slices of one array.
bool overlap(const Tensor& a, const Tensor& b);

/// True unless the strides plainly give every element its own address.
bool overlaps_itself(const Tensor& tensor);

}  // namespace serried
