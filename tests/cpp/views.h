// Host vectors as tensors.
#pragma once

#include <vector>

#include "serried/tensor.h"

namespace serried {

using Floats = std::vector<float>;
using Ints = std::vector<int>;
using Longs = std::vector<std::int64_t>;

template <class Vector>
Tensor view(Vector& values, const Dims& shape) {
  using Element = typename Vector::value_type;
  const DType integer = sizeof(Element) == 8 ? DType::int64 : DType::int32;
  return Tensor::contiguous(values.data(),
                            std::is_same_v<Element, float> ? DType::float32 : integer, shape);
}
template <class Vector>
Tensor view(Vector& values) {
  return view(values, {std::ssize(values)});
}

}  // namespace serried
