// The terms of the copy engine. A copy is a set of row tiles and panel tiles, which a host has
// planned into a table. Addresses are integers and steps are in bytes, so that none of it depends
// on a dtype.
#pragma once

#include "rows/tiles.h"
#include "scalar/cast.h"
#include "scalar/table_array.h"

namespace serried {

/// What a back end wants its tiles to be like.
struct CopyTuning {
  int tile_bytes;  ///< Of a row tile, on the side with the wider dtype.
  int tile_rows;   ///< The most rows that a row tile may meet.
  int panel_bytes;
  int slab_columns;        ///< The most columns in a panel tile.
  int transposed_columns;  ///< The most in a transpose's tile, which needs more rows.
  /// Where rows have up to this many elements on average and tiles are many, a row tile is
  /// `short_row_growth` times as large, which shares out its search.
  int short_row_mean = 0;
  int short_row_growth = 1;
};

/// An address, or a distance in bytes, in the source and in the destination.
struct Ends {
  int64_t from;
  int64_t to;

  Ends operator+(Ends other) const { return {from + other.from, to + other.to}; }
  Ends operator*(int64_t count) const { return {from * count, to * count}; }
};

struct CopyAxis {
  Divisor size;
  Ends step;
};

/// Nested axes, innermost first. A table starts with its axes.
struct Route {
  int first;
  int count;

  [[nodiscard]] Ends offset(const void* table, int64_t index) const {
    if (count == 0) return {};
    const CopyAxis* axis = static_cast<const CopyAxis*>(table) + first;
    Ends offset{};
    SERRIED_NO_UNROLL
    for (int left = count; left > 1; --left, ++axis) {
      const int64_t outer = axis->size.divide(index);
      offset = offset + axis->step * (index - outer * axis->size.value);
      index = outer;
    }
    return offset + axis->step * index;
  }
};

/// What may change from call to call while a plan stays.
struct CopyCall {
  Ends origin;  ///< The planned addresses count from here.
  Scales scales;
  Pair<uint64_t> fill;  ///< The bits of a destination element.
  Rounding rounding;
  bool scaled;
};

/// A row of a copy: `length` elements come from the source, and the rest of its `capacity` is
/// filled.
struct CopyRow {
  int64_t position;  ///< On the path of rows/tiles.h.
  Ends start;
  int64_t length;
  int64_t capacity;
  Route route;     ///< To each element. Without axes, they are adjacent on both sides.
  int64_t member;  ///< Picks the scale.

  /// The first element that belongs to the position `at`, or to what follows it. Tiles meet at the
  /// start of a cache line of the destination.
  [[nodiscard]] int64_t cut(int64_t at, int to_bytes) const {
    constexpr uint32_t kCacheLine = 128;
    const int64_t index = at - position;
    if (index <= 0) return 0;
    if (index >= capacity) return capacity;
    const uint32_t excess = static_cast<uint32_t>(start.to + index * to_bytes) % kCacheLine;
    return greater(index - excess / to_bytes, 0L);
  }
};

/// A layout's row, and the entry that it lies in if the layout has entries.
struct RowCursor {
  int64_t row;
  int64_t entry;
};

/// What the layouts of ops/copy/layouts.h work from.
struct CopyView {
  const void* table;
  Ends origin;
  Tiling tiling;
};

inline bool has_short_rows(int64_t rows, int64_t positions, Tiling tiling, int mean) {
  return rows * (tiling.row_weight + mean) >= positions;
}

/// The rows that a row tile meets. Whatever the offsets held, they exist and are not too many.
inline int rows_between(RowCursor first, RowCursor last, Tiling tiling) {
  const int most = ceil_div(tiling.size - 1, tiling.row_weight) + 1;
  return static_cast<int>(clamped(last.row - first.row + 1, 0L, int64_t{most}));
}

}  // namespace serried
