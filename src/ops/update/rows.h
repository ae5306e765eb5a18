// How a custom update finds its way among the rows of a Ragged or a Padded.
#pragma once

#include "ops/update/choice.h"
#include "rows/tiles.h"

namespace serried::update {

constexpr int kChunkBits = 10;
static_assert(1 << kChunkBits == kChunk);

constexpr int kProbesPerUnit = 32;

/// Some items of one row that a unit of work owns: whole chunks, but for the row's last.
struct RowShare {
  int64_t row;
  Extent extent;  ///< Of the row's values.
  int64_t first;  ///< Among its items.
  int length;     ///< -1 if there are none. An empty row has a share of length 0.

  /// Writes its row at the multiples of kChunk places that lie in it: every `step`-th from
  /// `skipped`.
  void note(int64_t* noted, int skipped, int step) const {
    const int64_t end = chunk_count(extent.start + extent.length);
    for (int64_t at = chunk_count(extent.start) + skipped; at < end; at += step) noted[at] = row;
  }
};

/// An operand with other offsets or lengths than those that a task follows. Its track leads to
/// where an element would lie with those.
struct OwnRows {
  Rows rows;
  int64_t step;  ///< Bytes for each place that its row starts later. 0 if nothing is to be moved.
};

/// A reduction for each row takes a task for each `level`. The items of level 0 are the values, and
/// those of the next are the results of their chunks, which lie in slots as in rows/tiles.h.
struct TaskRows {
  Rows rows;
  Divisor capacity;
  Tiling tiling;
  int level;
  TableArray<OwnRows> own;  ///< One for each operand, if any has its own.
  /// In scratch, or else -1: the row at each multiple of kChunk places, which blocks note if it has
  /// several chunks. The other entries may hold anything.
  int64_t long_rows = -1;
  /// With one, the rows are its entries, and `rows` only has their sizes.
  TaskChoice choice{};

  [[nodiscard]] bool has_choice() const { return choice.part != TaskChoice::Part::none; }

  /// Where a row's items lie.
  [[nodiscard]] static Extent items(Extent row, int level) {
    if (level == 0) return row;
    const int shift = level * kChunkBits;
    return {(row.start >> shift) * 2, (row.length + (int64_t{1} << shift) - 1) >> shift};
  }

  /// Where the result of a share's first chunk goes, or -1 if it is the row's own.
  [[nodiscard]] int64_t partial_slot(const RowShare& share, int64_t features,
                                     int64_t feature) const {
    if (items(share.extent, level).length <= kChunk) return -1;
    return (items(share.extent, level + 1).start + share.first / kChunk) * features + feature;
  }

  /// At level 0, the scheduler deals out the work. `i` counts from the row before the tile's first.
  [[nodiscard]] RowShare owned(const Tile& tile, int i) const {
    const int64_t row = tile.first_row - 1 + i;
    if (row < 0 || i > tile.rows) return {0, {}, 0, -1};
    const Extent extent = rows.extent(row);
    const Extent chunks = tile.owned(extent);
    const bool any = chunks.length > 0 || (extent.length == 0 && i > 0);
    return {row, extent, extent.length == 0 ? 0 : chunks.start,
            any ? static_cast<int>(chunks.length) : -1};
  }

  /// Higher up, only rows of several items have work left. Probes that lie one item apart hit every
  /// such row at least once for each half chunk of its items.
  [[nodiscard]] int64_t probes() const { return items({0, rows.values}, level).length; }

  [[nodiscard]] RowShare probed(int64_t probe, const int64_t* noted) const {
    if (probe >= probes()) return {0, {}, 0, -1};
    const int64_t place = probe << (level * kChunkBits);
    const int64_t row = noted != nullptr ? clamped(noted[place / kChunk], 0L, rows.count - 1)
                                         : last_started(rows.count, place, SerialProbe{},
                                                        [&](int64_t i) { return rows.start(i); });
    const Extent extent = has_choice() ? choice.model.extent(row) : rows.extent(row);
    const int64_t count = items(extent, level).length;
    const int64_t first = ((place - extent.start) >> (level * kChunkBits)) * 2;
    const bool hit = count > 1 && first >= 0 && first < count && first % kChunk == 0;
    return {row, extent, first,
            hit ? static_cast<int>(lesser<int64_t>(count - first, kChunk)) : -1};
  }

  [[nodiscard]] RowShare first_chunk(int64_t entry) const {
    const Extent extent = choice.model.extent(entry);
    const auto length = static_cast<int>(lesser<int64_t>(extent.length, kChunk));
    return {entry, extent, 0, length > 0 || choice.deals_all ? length : -1};
  }

  /// Each whole chunk has one multiple of kChunk places, whose probe takes the chunk after it.
  [[nodiscard]] RowShare other_chunk(int64_t probe, const int64_t* noted) const {
    if (probe >= chunk_count(rows.values)) return {0, {}, 0, -1};
    const int64_t entry = clamped(noted[probe], 0L, rows.count - 1);
    const Extent extent = choice.model.extent(entry);
    const int64_t first = (((probe << kChunkBits) - extent.start) & -int64_t{kChunk}) + kChunk;
    const bool hit = first > 0 && first < extent.length;
    return {entry, extent, first,
            hit ? static_cast<int>(lesser<int64_t>(extent.length - first, kChunk)) : -1};
  }
};

/// Knows the row of the place that it was last asked about, and searches from there for the next.
struct RowFollower {
  int64_t row = -1;
  int64_t start = 0;
  int64_t end = 0;   ///< Of the row's values.
  int64_t next = 0;  ///< Where the next row starts. With a `row` of -1, it may be 0 for unknown.

  /// Gives a follower for a strand that stays in `items` of one row.
  static RowFollower fixed(int64_t row, Extent items) {
    return {row, items.start, items.start + items.length, kHighest<int64_t>};
  }

  /// Gives a follower that stands in the row of a Ragged before row `later`.
  static RowFollower before(const Rows& rows, int64_t later) {
    if (later == 0) return {};
    const int64_t end = rows.start(later);
    return {later - 1, rows.start(later - 1), end, end};
  }

  /// Whether `place` lies in a row. Quick if it is near the last, and later.
  bool seek(const TaskRows& task_rows, int64_t place) {
    if (place < start || place >= next) move(task_rows, place);
    return place >= start && place < end;
  }

 private:
  void move(const TaskRows& task_rows, int64_t place) {
    const Rows& rows = task_rows.rows;
    if (rows.offsets.data == nullptr) {
      row = task_rows.capacity.quotient(place);
      start = row * rows.capacity;
      end = start + rows.extent(row).length;
      next = start + rows.capacity;
      return;
    }
    // Looks for the last offset up to `place`, with steps that double and then halve.
    if (place < start) *this = {};
    if (next > 0) {
      ++row;
      start = next;
    }
    int64_t step = 1;
    bool growing = true;
    next = kHighest<int64_t>;
    SERRIED_NO_UNROLL
    while (step > 0) {
      const int64_t offset = row + step <= rows.count ? rows.start(row + step) : kHighest<int64_t>;
      if (offset <= place) {
        row += step;
        start = offset;
      } else {
        next = offset;
        growing = false;
      }
      step = growing ? step * 2 : step / 2;
    }
    end = row >= 0 && row < rows.count ? next : start;
  }
};

}  // namespace serried::update
