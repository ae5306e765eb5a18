// How many features a thread can load or store with one instruction.
#pragma once

#include <algorithm>
#include <span>

#include "base/table.h"
#include "rows/rows.h"
#include "runtime/tuning.h"

namespace serried::cuda {

/// The greatest power of two up to `most`, which is one too, for which every run of so many
/// adjacent features is an aligned vector.
inline int features_per_packet(const Source& source, int most) {
  if (source.row_data != nullptr || !source.has_columns()) return 1;
  const int bytes = info(source.dtype).bytes;
  int64_t all = std::min(most, kVectorBytes / bytes) | source.features |
                source.walk.strides.along[0] | address_of(source.data) / bytes;
  if (source.rows.count > 1) {
    for (const int64_t stride : std::span(source.row_strides.along, source.row_axes.count))
      all |= stride;
  }
  return static_cast<int>(all & -all);
}

}  // namespace serried::cuda
