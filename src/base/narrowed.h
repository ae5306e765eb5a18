// The dtypes of a library that has no 64-bit arrays, as JAX by default.
#pragma once

#include "serried/dtype.h"

namespace serried {

constexpr DType narrowed(DType dtype) {
  switch (dtype) {
    case DType::int64:
      return DType::int32;
    case DType::uint64:
      return DType::uint32;
    case DType::float64:
      return DType::float32;
    default:
      return dtype;
  }
}

}  // namespace serried
