// Scans and softmax. docs/numerics.md describes their orders in words.
#pragma once

#include "rows/row_map.h"
#include "scalar/reducers.h"

namespace serried {

/// A scan runs left to right in groups of this many: values, then their groups' totals, and so on.
constexpr int kScanGroupBits = 5;
constexpr int kScanGroup = 1 << kScanGroupBits;
static_assert(kScanGroup * kScanGroup == kChunk);

/// The levels above a chunk. They reach rows of 2^35 values.
constexpr int kChunkLevels = 5;
constexpr int64_t kLongestScannedRow = int64_t{1} << 35;

/// The totals of a row's chunks, or of groups of those on the level below. They lie in the slots of
/// rows/tiles.h, one level after the other.
struct ChunkLevel {
  int64_t first;
  uint32_t count;

  static ChunkLevel of(Extent row) {
    return {first_slot(row), static_cast<uint32_t>(chunk_count(row.length))};
  }
  [[nodiscard]] ChunkLevel above() const {
    return {first + count, ceil_div<uint32_t>(count, kScanGroup)};
  }
  [[nodiscard]] bool is_top() const { return count <= kScanGroup; }
};

struct ScanLayout {
  DirectedRows rows;
  RowMemory in;
  RowMemory out;
  int64_t features;
};

/// What a scan's rows start from, and whether an element counts toward its own result.
struct ScanMode {
  uint64_t start;  ///< The reducer's identity, or the limit of a narrower integer, as a Value.
  bool exclusive;
};

template <class Reducer>
typename Reducer::State scan_start(const ScanMode& mode) {
  typename Reducer::Value start;
  SERRIED_LIBC(memcpy)(&start, &mode.start, sizeof start);
  return Reducer::kSelects ? Reducer::step(Reducer::identity(), start, 0) : Reducer::identity();
}

/// The largest of some values, and the sum of their exponentials once that is taken from each.
template <class Real>
struct Mass {
  Real peak;
  Real sum;

  /// The peak of no values is finite, so that a chunk of -inf weighs 0 and not NaN. A NaN, or
  /// +inf, spoils the sum, and a row of -inf gives 0 / 0.
  static Real least_peak() {
    if constexpr (kSame<Real, float>)
      return -0x1.fffffep127F;
    else
      return -0x1.fffffffffffffp1023;
  }

  [[nodiscard]] Real sum_under(Real higher_peak) const {
    return sum * exponential(peak - higher_peak);
  }
};

/// A result is `finish(raise(x - peak), scale)`, where the peak is that of x's own chunk.
template <class Real, bool kLog>
struct SoftmaxRule {
  static Real scale(Real sum) { return kLog ? logarithm(sum) : 1 / sum; }

  /// For one chunk of a row of several.
  static Real scale(Real chunk_peak, Mass<Real> row) {
    return kLog ? row.peak - chunk_peak + logarithm(row.sum)
                : exponential(chunk_peak - row.peak) / row.sum;
  }

  static Real raise(Real lowered) { return kLog ? lowered : exponential(lowered); }

  static Real finish(Real raised, Real scale) { return kLog ? raised - scale : raised * scale; }
};

}  // namespace serried
