// The scheduler. Rows and values lie on one path, on which a value takes one position and a row
// `row_weight` more. The path is cut into equal tiles, so a tile holds about the same work whether
// rows are empty or enormous. A tile owns the rows, and the chunks of long rows, that start in it.
#pragma once

#include "rules/order.h"
#include "rules/rows.h"

namespace serried {

struct Tiling {
  int size;  ///< Positions in a tile: a multiple of row_weight.
  int row_weight;

  [[nodiscard]] int64_t position(int64_t row, int64_t start) const {
    return start + row * row_weight;
  }
  [[nodiscard]] int64_t path_length(const Rows& rows) const {
    return position(rows.count, rows.values);
  }
  [[nodiscard]] int64_t tile_count(const Rows& rows) const {
    return ceil_div(path_length(rows), int64_t{size});
  }
};

/// The first row and the first value that belong to a position or to what follows it.
struct Cut {
  int64_t row;
  int64_t value;
};

/// Probes one row at a time: a binary search.
struct SerialProbe {
  static constexpr int kWays = 1;

  template <class Predicate>
  int count(Predicate holds) const {
    return holds(0) ? 1 : 0;
  }
};

/// The first of 0 to `count` for which `before` is false. `probe.count(f)` says for how many of
/// 0 to kWays - 1 `f` holds, and may try them all at once. Ends in range whatever `before` says.
template <class Probe, class Predicate>
int64_t partition_point(int64_t count, Probe probe, Predicate before) {
  int64_t low = 0;
  int64_t high = count;
  SERRIED_NO_UNROLL
  while (low < high) {
    const auto step = static_cast<int64_t>(static_cast<uint64_t>(high - low) / (Probe::kWays + 1)) + 1;
    const int passed = probe.count([&](int way) {
      const int64_t index = low + (way + 1) * step - 1;
      return index < high && before(index);
    });
    low += passed * step;
    high = lesser(high, low + step - 1);
  }
  return low;
}

template <class Probe>
Cut find_cut(const Rows& rows, Tiling tiling, int64_t position, Probe probe) {
  const int64_t row = partition_point(rows.count, probe, [&](int64_t candidate) {
    return tiling.position(candidate, rows.start(candidate)) < position;
  });
  int64_t value = rows.start(row);
  if (row > 0) {
    // The row before may still have chunks to start.
    const int64_t start = rows.start(row - 1);
    const int64_t behind = greater(position - tiling.position(row - 1, start), 0L);
    value = lesser(value, start + ((behind + kChunk - 1) & -int64_t{kChunk}));
  }
  return {row, value};
}

/// What lies between two cuts. Whatever the offsets held, every row and value in it exists, and
/// `values + row_weight * rows` is at most `size + row_weight + kChunk`.
struct Tile {
  int64_t first_row;  ///< The row before this one may have chunks here too.
  int64_t first_value;
  int rows;
  int values;

  Tile(Cut from, Cut to, Tiling tiling) : first_row(from.row), first_value(from.value) {
    rows = static_cast<int>(clamped(to.row - from.row, 0L, int64_t{tiling.size / tiling.row_weight}));
    const int room = tiling.size + kChunk - (rows - 1) * tiling.row_weight;
    values = static_cast<int>(clamped(to.value - from.value, 0L, int64_t{room}));
  }

  /// Where a row of at most one chunk lies in this tile. Only bad offsets put it outside, and then
  /// it counts as empty.
  [[nodiscard]] Extent place(Extent row) const {
    const int64_t begin = row.start - first_value;
    return begin >= 0 && begin + row.length <= values ? Extent{begin, row.length} : Extent{0, 0};
  }

  /// Calls `visit(index in the row, length)` for each chunk of `row` that this tile owns.
  template <class Visit>
  void for_each_chunk(Extent row, Visit visit) const {
    const int64_t end = lesser(row.length, first_value + values - row.start);
    SERRIED_NO_UNROLL
    for (int64_t index = greater(first_value - row.start, 0L); index < end; index += kChunk) {
      visit(index, static_cast<int>(lesser(end - index, int64_t{kChunk})));
    }
  }
};

// A row of several chunks needs a slot for each chunk's result. Such rows start more than kChunk
// apart, so two slots per kChunk values give each row a run of its own with no counting. A row of
// c chunks has c - 2 slots to spare after its run, for the results of the next rounds.

inline int64_t first_slot(Extent row) { return row.start / kChunk * 2; }
inline int64_t chunk_count(int64_t length) { return ceil_div(length, int64_t{kChunk}); }
inline int64_t slot_count(const Rows& rows) { return chunk_count(rows.values) * 2; }

}  // namespace serried
