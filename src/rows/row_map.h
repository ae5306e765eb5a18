// From a place to its row and its memory, in either direction.
#pragma once

#include "rows/tiles.h"

namespace serried {

/// Rows as they are or, with `reverse`, mirrored: the last row comes first, and starts with its
/// last value. What runs forward over these runs backward over the others.
struct DirectedRows {
  Rows rows;
  int64_t count;
  Divisor capacity;
  bool reverse;

  [[nodiscard]] bool is_mirrored() const { return reverse && rows.offsets.data != nullptr; }

  [[nodiscard]] int64_t start(int64_t row) const {
    const int64_t own = rows.start(is_mirrored() ? count - row : row);
    return is_mirrored() ? rows.values - own : own;
  }

  [[nodiscard]] Extent extent(int64_t row) const {
    const Extent own = rows.extent(reverse ? count - 1 - row : row);
    if (!reverse) return own;
    return {is_mirrored() ? rows.values - own.start - own.length : row * rows.capacity, own.length};
  }

  /// The row that `place` lies in or behind, which is among `low` to `high`.
  template <class Probe>
  [[nodiscard]] int64_t row_at(int64_t place, int64_t low, int64_t high, Probe probe) const {
    if (rows.offsets.data == nullptr) return capacity.quotient(place);
    return low +
           last_started(high - low + 1, place, probe, [&](int64_t i) { return start(low + i); });
  }
};

/// Elements that lie `step` bytes apart.
struct Stretch {
  int64_t address;
  int64_t step;
};

/// An operand's memory, laid over DirectedRows.
struct RowMemory {
  Source source;
  int bytes;
  /// Rows follow each other with one stride, so that a place alone leads to its element.
  bool packed;
  /// Its own offsets or lengths count, which may differ from those of the rows. Only address_at()
  /// heeds them.
  bool has_own_rows = false;

  /// Finds an element of packed rows.
  [[nodiscard]] Stretch from_place(const DirectedRows& rows, int64_t place, int64_t feature) const {
    const int64_t step = source.walk.strides.along[0] * bytes;
    const int64_t own = rows.reverse ? rows.rows.values - 1 - place : place;
    const int64_t across = source.features == 1 ? 0 : source.feature_offset(feature) * bytes;
    return {reinterpret_cast<int64_t>(source.data) + own * step + across,
            rows.reverse ? -step : step};
  }

  /// Finds an element of any rows. The step holds for the rest of the row if is_straight().
  [[nodiscard]] Stretch from_index(const DirectedRows& rows, int64_t row, Extent extent,
                                   int64_t index, int64_t feature) const {
    if (packed) return from_place(rows, extent.start + index, feature);
    const int64_t own_row = rows.reverse ? rows.count - 1 - row : row;
    const Walk& walk = source.walk_of(own_row);
    const int64_t offset = walk.offset(rows.reverse ? extent.length - 1 - index : index);
    const int64_t step = walk.strides.along[0] * bytes;
    // Only the rows of a Ragged, which are packed, need their start.
    return {
        reinterpret_cast<int64_t>(source.line_address(own_row, 0, feature, bytes)) + offset * bytes,
        rows.reverse ? -step : step};
  }

  [[nodiscard]] bool is_straight(const DirectedRows& rows, int64_t row) const {
    return source.walk_of(rows.reverse ? rows.count - 1 - row : row).axes.count == 1;
  }
};

/// The address at a place that lies among rows `low` to `high`, or 0 if it is in none.
__attribute__((noinline)) inline int64_t address_at(const DirectedRows& rows,
                                                    const RowMemory& memory, int64_t place,
                                                    int64_t feature, int64_t low, int64_t high) {
  const int64_t row = rows.row_at(place, low, high, SerialProbe{});
  const Extent extent = rows.extent(row);
  const int64_t index = place - extent.start;
  if (index < 0 || index >= extent.length) return 0;
  if (!memory.has_own_rows) return memory.from_index(rows, row, extent, index, feature).address;
  const Source& source = memory.source;
  const int64_t own_row = rows.reverse ? rows.count - 1 - row : row;
  const int64_t own_index = rows.reverse ? extent.length - 1 - index : index;
  const Extent own = source.rows.extent(own_row);
  if (own_index >= own.length) return 0;
  return reinterpret_cast<int64_t>(source.line_address(own_row, own.start, feature, memory.bytes)) +
         own_index * source.walk.strides.along[0] * memory.bytes;
}

/// Calls `visit(stretch, count, index in the row)` for `count` elements of one row, from `index`
/// on.
template <class Visit>
void for_each_stretch(const DirectedRows& rows, const RowMemory& memory, int64_t row, Extent extent,
                      int64_t index, int64_t count, int64_t feature, Visit visit) {
  const int64_t each = memory.packed || memory.is_straight(rows, row) ? count : 1;
  for (const int64_t end = index + count; index < end; index += each)
    visit(memory.from_index(rows, row, extent, index, feature), each, index);
}

}  // namespace serried
