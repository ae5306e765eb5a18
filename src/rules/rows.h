// The one description that every layout becomes: how long each row is, and where its values lie.
#pragma once

#include "rules/axes.h"
#include "rules/convert.h"

namespace serried {

/// A strided int32 or int64 vector.
struct IndexArray {
  void* data;
  int64_t byte_stride;
  bool wide;

  [[nodiscard]] void* address(int64_t i) const { return static_cast<char*>(data) + i * byte_stride; }

  int64_t operator[](int64_t i) const {
    const void* entry = address(i);
    return wide ? *static_cast<const int64_t*>(entry) : *static_cast<const int32_t*>(entry);
  }

  /// Saturates, so that a number too large for int32 does not wrap into a plausible one.
  void set(int64_t i, int64_t value) const {
    if (wide) {
      *static_cast<int64_t*>(address(i)) = value;
    } else {
      *static_cast<int32_t*>(address(i)) = convert<int32_t>(value);
    }
  }
};

/// A row's place on the line of all values.
struct Extent {
  int64_t start;
  int64_t length;
};

/// Rows laid along a line of `values` places. Offsets are clamped as they are read, so an Extent
/// is always on that line.
struct Rows {
  int64_t count;
  int64_t values;
  IndexArray offsets;

  /// `row` may equal `count`, for the end of the last row.
  [[nodiscard]] int64_t start(int64_t row) const {
    // As unsigned, a negative offset is too large, so one comparison bounds both ends.
    return static_cast<int64_t>(lesser<uint64_t>(offsets[row], values));
  }

  [[nodiscard]] Extent extent(int64_t row) const {
    const int64_t first = start(row);
    return {first, greater(start(row + 1) - first, 0L)};
  }
};

/// Rows, each of `features` independent columns, and the memory behind them.
struct Source {
  Rows rows;
  int64_t longest;  ///< No row is longer.
  int64_t features;
  DType dtype;
  const void* data;

  int64_t start_stride;  ///< Elements in memory per place on the line.
  Axes row_axes;
  Strides row_strides;
  Axes feature_axes;
  Strides feature_strides;
  Walk walk;

  /// The first value of the first feature of a row.
  [[nodiscard]] const void* first_value(int64_t row, int64_t start, int64_t element_bytes) const {
    const int64_t offset = start * start_stride + row_axes.offset(row, row_strides);
    return static_cast<const char*>(data) + offset * element_bytes;
  }

  [[nodiscard]] int64_t feature_offset(int64_t feature) const {
    return feature_axes.offset(feature, feature_strides);
  }

  [[nodiscard]] const Walk& walk_of(int64_t /*row*/) const { return walk; }

  /// Which row of the result a row of this source gives.
  [[nodiscard]] int64_t result_row(int64_t row) const { return row; }
};

}  // namespace serried
