// Positions over a shape, and layouts for them in scratch.
#pragma once

#include "serried/tensor.h"

namespace serried::update {

/// Where something lies for each element of a shape.
struct Track {
  int64_t origin = 0;
  Dims strides;  ///< In bytes, unless the track counts. 0 along axes that it is shared over.
  bool in_scratch = false;
};

/// The same position for every element.
Track still_track(const Dims& shape);

/// Strides without gaps for axes that lie in `order`, outermost first. But the `reduced` ones lie
/// together, in row-major order, where the innermost of them does.
Track compact_track(const Dims& shape, const Dims& order, uint32_t reduced, int64_t step);

Track row_major_track(const Dims& shape, int64_t step);

}  // namespace serried::update
