// The one description that every layout becomes: how long each row is, and where its values lie.
#pragma once

#include "scalar/axes.h"
#include "scalar/convert.h"

namespace serried {

/// A strided int32 or int64 vector.
struct IndexArray {
  void* data;
  int64_t byte_stride;
  bool wide;

  static IndexArray of(int64_t* entries) { return {entries, sizeof(int64_t), true}; }

  [[nodiscard]] void* address(int64_t i) const {
    return static_cast<char*>(data) + i * byte_stride;
  }

  int64_t operator[](int64_t i) const {
    const void* entry = address(i);
    return wide ? *static_cast<const int64_t*>(entry) : *static_cast<const int32_t*>(entry);
  }

  /// Every supported machine is little-endian.
  [[nodiscard]] uint32_t low_word(int64_t i) const {
    uint32_t word = 0;
    SERRIED_LIBC(memcpy)(&word, __builtin_assume_aligned(address(i), sizeof word), sizeof word);
    return word;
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

/// A range of places, such as those of a row.
struct Extent {
  int64_t start;
  int64_t length;
};

/// Rows laid out over `values` places: at `offsets` if there are any, else `capacity` apart.
/// Offsets and lengths are clamped as they are read, so an Extent never leaves those places.
struct Rows {
  int64_t count;
  int64_t values;
  IndexArray offsets;
  IndexArray lengths;  ///< If there are none, rows fill their capacity.
  int64_t capacity;

  /// `row` may equal `count`, for the end of the last row.
  [[nodiscard]] int64_t start(int64_t row) const {
    return offsets.data != nullptr ? at_most(offsets[row], values) : row * capacity;
  }

  [[nodiscard]] Extent extent(int64_t row) const {
    if (offsets.data != nullptr) {
      const int64_t first = offsets[row];
      const int64_t end = offsets[row + 1];
      return {at_most(first, values), greater(at_most(end, values) - at_most(first, values), 0L)};
    }
    return {row * capacity, lengths.data != nullptr ? at_most(lengths[row], capacity) : capacity};
  }

  /// As extent(), but empty if there is no such row.
  [[nodiscard]] Extent picked(int64_t row) const {
    return row >= 0 && row < count ? extent(row) : Extent{};
  }

 private:
  /// As unsigned, a negative number is too large, so one comparison bounds both ends.
  static int64_t at_most(uint64_t number, uint64_t limit) {
    return static_cast<int64_t>(lesser(number, limit));
  }
};

/// Everything from the start of the first row to the end of the last, as one row.
inline Rows as_one_row(Rows packed) {
  packed.offsets.byte_stride *= packed.count;
  packed.count = 1;
  return packed;
}

/// Rows, each of `features` independent columns, and the memory behind them.
struct Source {
  Rows rows;
  int64_t longest;  ///< No row is longer.
  int64_t features;
  DType dtype;
  const void* data;

  int64_t start_stride;  ///< Elements in memory per place before a row's start.
  Axes row_axes;
  Strides row_strides;
  Axes feature_axes;
  Strides feature_strides;
  Walk walk;

  // Rows that are separate tensors have an entry each in these tables.
  const void* const* row_data;
  const Walk* row_walks;       ///< Null if `walk` serves all.
  const int64_t* result_rows;  ///< Null if row i gives row i of the result.

  /// The first value of the first feature of a row.
  [[nodiscard]] const void* first_value(int64_t row, int64_t start, int64_t element_bytes) const {
    if (row_data != nullptr) return row_data[row];
    const int64_t offset = start * start_stride + row_axes.offset(row, row_strides);
    return static_cast<const char*>(data) + offset * element_bytes;
  }

  [[nodiscard]] int64_t feature_offset(int64_t feature) const {
    return feature_axes.offset(feature, feature_strides);
  }

  [[nodiscard]] bool has_adjacent_features() const {
    return features == 1 || (feature_axes.count == 1 && feature_strides.along[0] == 1);
  }

  /// Whether one stride leads along every row.
  [[nodiscard]] bool is_straight() const { return row_walks == nullptr && walk.axes.count == 1; }

  [[nodiscard]] bool has_columns() const { return is_straight() && has_adjacent_features(); }

  /// The first value of one feature of a row. It may be written to if the rows are an output's.
  [[nodiscard]] char* line_address(int64_t row, int64_t start, int64_t feature,
                                   int64_t element_bytes) const {
    const auto* first = static_cast<const char*>(first_value(row, start, element_bytes));
    return const_cast<char*>(features == 1 ? first
                                           : first + feature_offset(feature) * element_bytes);
  }

  [[nodiscard]] const Walk& walk_of(int64_t row) const {
    return row_walks != nullptr ? row_walks[row] : walk;
  }

  /// Which row of the result a row of this source gives.
  [[nodiscard]] int64_t result_row(int64_t row) const {
    return result_rows != nullptr ? result_rows[row] : row;
  }
};

}  // namespace serried
