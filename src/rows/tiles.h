// The scheduler, a merge path. Rows and values lie on one path, on which a value takes one position
// and a row `row_weight` more. The path is cut into equal tiles, so a tile holds about the same
// work whether rows are empty or enormous. A tile owns the rows, and the chunks of long rows, that
// start in it.
#pragma once

#include "rows/rows.h"
#include "scalar/order.h"

namespace serried {

struct Tiling {
  int size;  ///< Positions in a tile: a multiple of row_weight.
  int row_weight;
  int granule = kChunk;  ///< Rows are cut at multiples of this power of two from their start.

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
  [[nodiscard]] int count(Predicate holds) const {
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
    const auto step =
        static_cast<int64_t>(static_cast<uint64_t>(high - low) / (Probe::kWays + 1)) + 1;
    const int passed = probe.count([&](int way) {
      const int64_t index = low + (way + 1) * step - 1;
      return index < high && before(index);
    });
    low += passed * step;
    high = lesser(high, low + step - 1);
  }
  return low;
}

/// The last of `count` things, the first of which starts at 0, that starts at or before `at`.
template <class Probe, class Start>
int64_t last_started(int64_t count, int64_t at, Probe probe, Start start) {
  return partition_point(count - 1, probe, [&](int64_t i) { return start(i + 1) <= at; });
}

/// `rows` has a count and starts, as Rows does.
template <class AnyRows, class Probe>
Cut find_cut(const AnyRows& rows, Tiling tiling, int64_t position, Probe probe) {
  const int64_t row = partition_point(rows.count, probe, [&](int64_t candidate) {
    return tiling.position(candidate, rows.start(candidate)) < position;
  });
  int64_t value = rows.start(row);
  if (row > 0) {
    // The row before may still have chunks to start.
    const int64_t start = rows.start(row - 1);
    const int64_t behind = greater(position - tiling.position(row - 1, start), 0L);
    value = lesser(value, start + ((behind + tiling.granule - 1) & -int64_t{tiling.granule}));
  }
  return {row, value};
}

/// Where a row lies among a tile's values.
struct TileExtent {
  int begin;
  int length;
};

/// What lies between two cuts. Whatever the offsets held, every row and value in it exists, and
/// `values + row_weight * rows` is at most `size + row_weight + kChunk`.
struct Tile {
  int64_t first_row;  ///< The row before this one may have chunks here too.
  int64_t first_value;
  int rows;
  int values;

  Tile(Cut from, Cut to, Tiling tiling) : first_row(from.row), first_value(from.value) {
    rows =
        static_cast<int>(clamped(to.row - from.row, 0L, int64_t{tiling.size / tiling.row_weight}));
    const int capacity = tiling.size + kChunk - (rows - 1) * tiling.row_weight;
    values = static_cast<int>(clamped(to.value - from.value, 0L, int64_t{capacity}));
  }

  /// The part of any row that lies in this tile.
  [[nodiscard]] TileExtent clip(Extent row) const {
    const int64_t begin = clamped(row.start - first_value, 0L, int64_t{values});
    const int64_t end = clamped(row.start + row.length - first_value, begin, int64_t{values});
    return {static_cast<int>(begin), static_cast<int>(end - begin)};
  }

  /// The chunks of `row` that this tile owns, as places in the row.
  [[nodiscard]] Extent owned(Extent row) const {
    const int64_t first = greater(first_value - row.start, 0L);
    return {first, greater(lesser(row.length, first_value + values - row.start) - first, 0L)};
  }

  /// Calls `visit(index in the row, length)` for each chunk of `row` that this tile owns.
  template <class Visit>
  void for_each_chunk(Extent row, Visit visit) const {
    const Extent chunks = owned(row);
    for (int64_t done = 0; done < chunks.length; done += kChunk) {
      visit(chunks.start + done, static_cast<int>(lesser(chunks.length - done, int64_t{kChunk})));
    }
  }
};

/// What a tile holds of a long row, which a later kernel comes back to.
struct RowPart {
  int64_t row;
  int64_t first_value;
  int values;

  [[nodiscard]] Tile tile() const {
    return {{row + 1, first_value}, {row + 1, first_value + values}, {values, 1}};
  }
};

/// Finds a tile with one thread, by two binary searches.
template <class AnyRows>
Tile find_tile(const AnyRows& rows, Tiling tiling, int64_t index) {
  const auto cut = [&](int64_t at) {
    return find_cut(rows, tiling, at * tiling.size, SerialProbe{});
  };
  return {cut(index), cut(index + 1), tiling};
}

/// Tile::clip() for all of a tile's rows but its last. They lie wholly inside it, so the low 32
/// bits of their offsets are enough, which takes a third of the instructions.
class InnerRows {
 public:
  InnerRows(const Rows& rows, const Tile& tile)
      : packed_(rows.offsets.data != nullptr),
        words_(packed_ ? rows.offsets : rows.lengths),
        origin_(static_cast<uint32_t>(packed_ ? tile.first_value
                                              : tile.first_value - tile.first_row * rows.capacity)),
        capacity_(static_cast<uint32_t>(rows.capacity)),
        values_(tile.values) {
    if (words_.data != nullptr) words_.data = words_.address(tile.first_row);
  }

  /// Calls `use` with a function from a row's number in the tile to its TileExtent. That keeps the
  /// choice of layout out of the caller's loop.
  template <class Use>
  void visit(Use use) const {
    if (packed_) {
      use([this](int i) {
        const auto begin = static_cast<int>(lesser(word(i) - origin_, values_));
        const auto end = static_cast<int>(lesser(word(i + 1) - origin_, values_));
        return TileExtent{begin, greater(end - begin, 0)};
      });
    } else {
      use([this](int i) {
        const uint32_t length = words_.data != nullptr ? lesser(word(i), capacity_) : capacity_;
        return TileExtent{static_cast<int>(i * capacity_ - origin_), static_cast<int>(length)};
      });
    }
  }

 private:
  [[nodiscard]] uint32_t word(int i) const { return words_.low_word(i); }

  bool packed_;
  IndexArray words_;
  uint32_t origin_;
  uint32_t capacity_;
  uint32_t values_;
};

// A row of several chunks needs a slot for each chunk's result. Such rows start more than kChunk
// apart, so two slots per kChunk values give each row a run of its own with no counting. A row of
// c chunks has c - 2 slots to spare after its run, for the results of the next rounds.

inline int64_t first_slot(Extent row) { return row.start / kChunk * 2; }
inline int64_t chunk_count(int64_t length) { return ceil_div(length, int64_t{kChunk}); }
inline int64_t slot_count(const Rows& rows) { return chunk_count(rows.values) * 2; }

}  // namespace serried
