// From a layout to the one description of rows that the back ends work on.
#pragma once

#include <span>

#include "core/reduce_problem.h"
#include "serried/rows.h"

namespace serried {

IndexArray index_array(const Tensor& vector);

/// All that can be checked without reading the offsets.
void check_structure(const Ragged& x);

/// A tensor seen as rows. Its kept axes, which have a result each, are split into those that count
/// rows and those that count features.
struct Description {
  Source source;  ///< Complete but for the kept axes, which depend on the outputs too.
  bool packed;
  Dims kept_shape;
  Dims kept_strides;
  Dims row_axes;  ///< Positions in kept_shape, outermost first.
  Dims feature_axes;
};

Description describe(const Ragged& x);

/// The source, and each target's strides, for outputs of the kept shape with `output_strides`.
Source bind_outputs(const Description& rows, std::span<const Dims> output_strides,
                    std::span<Target> targets);

}  // namespace serried
