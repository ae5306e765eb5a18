// The steps that build Links, each for one index. A step first loads and then stores, so that a
// GPU's thread can have several loads under way.
#pragma once

#include "rows/tiles.h"

namespace serried {

enum class Finding : unsigned char { fine, absent, bad };

/// Copies ids, with -1 for those that are outside the rows or the table.
struct CleanIds {
  Rows rows;
  IndexArray ids;
  int64_t size;
  IndexArray cleaned;  ///< May have no data.
  IndexArray offsets;  ///< If it has data, it gets those of the rows.

  [[nodiscard]] int64_t count() const {
    return offsets.data != nullptr ? greater(rows.values, rows.count + 1) : rows.values;
  }

  [[nodiscard]] int64_t load(int64_t i) const {
    return i >= rows.start(0) && i < rows.start(rows.count) ? ids[i] : -1;
  }

  [[nodiscard]] Finding store(int64_t i, int64_t id) const {
    if (offsets.data != nullptr && i <= rows.count) offsets.set(i, rows.start(i));
    if (i >= rows.values) return Finding::fine;
    const bool exists = id >= 0 && id < size;
    if (cleaned.data != nullptr) cleaned.set(i, exists ? id : -1);
    return exists ? Finding::fine : id == -1 ? Finding::absent : Finding::bad;
  }
};

/// Follows a sort that put the keys of -1 last.
struct EndGroups {
  IndexArray sorted_keys;
  int64_t links;
  IndexArray order;
  IndexArray offsets;
  int64_t rows;

  [[nodiscard]] int64_t count() const { return greater(links, rows + 1); }
  [[nodiscard]] int64_t load(int64_t i) const { return i < links ? sorted_keys[i] : 0; }

  [[nodiscard]] Finding store(int64_t i, int64_t key) const {
    if (key < 0) order.set(i, -1);
    if (i > rows) return Finding::fine;
    offsets.set(i, partition_point(links, SerialProbe{}, [&](int64_t at) {
                  return static_cast<uint64_t>(sorted_keys[at]) < static_cast<uint64_t>(i);
                }));
    return Finding::fine;
  }
};

/// `picked[i] = ids[order[i]]`, or -1.
struct PickIds {
  IndexArray ids;
  IndexArray order;
  int64_t links;
  IndexArray picked;

  [[nodiscard]] int64_t count() const { return links; }

  [[nodiscard]] int64_t load(int64_t i) const {
    const int64_t at = order[i];
    return at >= 0 && at < links ? ids[at] : -1;
  }

  [[nodiscard]] Finding store(int64_t i, int64_t id) const {
    picked.set(i, id);
    return Finding::fine;
  }
};

/// `places[order[i]] = i`.
struct InvertOrder {
  IndexArray order;
  int64_t links;
  IndexArray places;
  int64_t size;

  [[nodiscard]] int64_t count() const { return links; }
  [[nodiscard]] int64_t load(int64_t i) const { return order[i]; }

  [[nodiscard]] Finding store(int64_t i, int64_t at) const {
    if (at >= 0 && at < size) places.set(at, i);
    return Finding::fine;
  }
};

/// The indices of a sparse gradient, and where each of its values comes from. A link that is absent
/// gives 0 to the `spare` id, which is there anyway, so that no other entry is touched.
struct ListSparse {
  IndexArray ids;
  int64_t links;
  int64_t size;
  IndexArray spare;
  bool by_rows;
  IndexArray sources;  ///< Has each link's row, and gets that or its place, or -1 if it is absent.
  IndexArray indices;

  [[nodiscard]] int64_t count() const { return links; }
  [[nodiscard]] int64_t load(int64_t i) const { return ids[i]; }

  [[nodiscard]] Finding store(int64_t i, int64_t id) const {
    const bool exists = id >= 0 && id < size && sources[i] >= 0;
    indices.set(i, exists ? id : clamped(spare[0], 0L, size - 1));
    if (!exists || !by_rows) sources.set(i, exists ? i : -1);
    return Finding::fine;
  }
};

struct Findings {
  int64_t first_bad = -1;
  int64_t missing = 0;  ///< How many were absent.
};

namespace cuda {

/// Indices for each thread.
constexpr int kLinkSteps = 4;

}  // namespace cuda
}  // namespace serried
