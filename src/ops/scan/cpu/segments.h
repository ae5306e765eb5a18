// Rows cut into segments of kScanGroup values. Those go side by side in the lanes of a vector,
// whatever rows they belong to, which keeps the order within each. A segment is a TileExtent whose
// length is all that is left of its row. It goes on past the row's end, where the next will write:
// that costs less than a wrong guess.
//
// All of this is inlined, so that it takes the vector unit of its caller.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "ops/scan/rules.h"
#include "runtime/cpu/vectors.h"

namespace serried::cpu {

/// `count` segments, and then the last one again up to a multiple of the lanes.
struct Segments {
  const TileExtent* at;
  int count;
  /// Below a power of two if no segment is longer than that.
  int reach;
};

/// Calls `visit(Segments)` for `kWidth` segments at a time.
template <int kWidth, class Visit>
[[gnu::always_inline]] inline void for_segments_of(std::span<const TileExtent> rows, Visit visit) {
  constexpr int kBatch = greater(4 * kScanGroup, 16 * kWidth);
  TileExtent segments[kBatch + kScanGroup + kWidth];
  for (auto row = rows.begin(); row != rows.end();) {
    int count = 0;
    for (; row != rows.end() && count < kBatch; ++row) {
      TileExtent rest = segments[count++] = *row;
      while (rest.length > kScanGroup)
        rest = segments[count++] = {rest.begin + kScanGroup, rest.length - kScanGroup};
    }
    std::fill_n(segments + count, kWidth, segments[count - 1]);
    for (int first = 0; first < count; first += kWidth) {
      int reach = 0;
      for (int lane = 0; lane < kWidth; ++lane) reach |= segments[first + lane].length - 1;
      visit(Segments{segments + first, lesser(count - first, kWidth), reach});
    }
  }
}

/// As many places of each segment as there are lanes, from `values` on. Each becomes one vector.
template <class Value, class Vector, int kWidth>
[[gnu::always_inline]] inline void load_turned(const Value* values, const TileExtent* segments,
                                               Vector (&places)[kWidth]) {
#pragma GCC unroll 16
  for (int lane = 0; lane < kWidth; ++lane)
    std::memcpy(&places[lane], values + segments[lane].begin, sizeof(Vector));
  transpose(places);
}

}  // namespace serried::cpu
