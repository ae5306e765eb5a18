// Offsets, lengths and row ids: what makes them valid, and how one gives another.
#pragma once

#include "rows/tiles.h"

namespace serried {

struct IndexCheck {
  IndexArray indices;
  int64_t count;
  int64_t highest;
  bool ascending;
  int64_t widest_step = kHighest<int64_t>;  ///< The most between ascending neighbours.

  [[nodiscard]] bool fails_at(int64_t i) const {
    const int64_t value = indices[i];
    if (value < 0 || value > highest) return true;
    if (!ascending || i == 0) return false;
    const int64_t before = indices[i - 1];
    return value < before || value - greater(before, 0L) > widest_step;
  }
};

/// A number for each row: the least of its length, its entry in `limits`, and `most`.
struct Counts {
  Rows rows;
  IndexArray limits{};  ///< May have no data. A negative limit counts as 0.
  int64_t most = kHighest<int64_t>;
  bool has_lengths = true;  ///< Otherwise `rows` only says how many there are.

  static Counts listed(const IndexArray& numbers, int64_t count) {
    return {{count, 0, {}, {}, 0}, numbers, kHighest<int64_t>, false};
  }

  /// For a running sum in place: the numbers lie where their sums will.
  static Counts after_first(const IndexArray& sums, int64_t count) {
    return listed({sums.address(1), sums.byte_stride, sums.wide}, count);
  }

  [[nodiscard]] int64_t cap(int64_t row, int64_t length) const {
    return lesser(length, limits.data != nullptr ? clamped(limits[row], 0L, most) : most);
  }

  int64_t operator[](int64_t row) const {
    return cap(row, has_lengths ? rows.extent(row).length : most);
  }
};

/// Entry `row` of the offsets that go with `count` sorted row ids.
inline int64_t offset_from_row_ids(const IndexArray& ids, int64_t count, int64_t row) {
  return partition_point(count, SerialProbe{}, [&](int64_t i) { return ids[i] < row; });
}

/// How many of the offsets from `low` up to `high` are at most `place`, plus `low`.
template <class Probe>
int64_t offsets_passed(const Rows& rows, int64_t place, int64_t low, int64_t high, Probe probe) {
  return low + partition_point(high - low, probe,
                               [&](int64_t i) { return rows.offsets[low + i] <= place; });
}

/// The row of a value that lies past `passed` offsets, or -1 if it is outside the rows.
inline int64_t row_id(const Rows& rows, int64_t passed) {
  return passed > rows.count ? -1 : passed - 1;
}

}  // namespace serried
