// Host vectors as tensors.
#pragma once

#include <vector>

#include "serried/tensor.h"

namespace serried {

using Floats = std::vector<float>;
using Ints = std::vector<int>;

template <class Vector>
Tensor view(Vector& values, const Dims& shape) {
  const bool floats = std::is_same_v<typename Vector::value_type, float>;
  return Tensor::contiguous(values.data(), floats ? DType::float32 : DType::int32, shape);
}
template <class Vector>
Tensor view(Vector& values) {
  return view(values, {std::ssize(values)});
}

}  // namespace serried
