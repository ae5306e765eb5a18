// Concat and stack, as the bindings need them. Errors from here do not name an operator yet.
#pragma once

#include "ops/copy/seam.h"
#include "rows/batch_table.h"
#include "serried/join.h"

namespace serried::ops {

inline Seam concat_seam(std::optional<int64_t> axis) {
  return {axis ? Seam::Kind::along : Seam::Kind::flattened, axis.value_or(0)};
}

Dims joined_shape(const BatchTable& xs, Seam seam);

/// The one dtype of the inputs, which is float64 if there are none. Errors call them `name[i]`.
DType common_dtype(const BatchTable& xs, const char* name);

void join(const BatchTable& xs, const char* name, Seam seam, const Tensor& out,
          const Context& context);

}  // namespace serried::ops
