// Softmax, and the order of its additions. docs/numerics.md describes that in words.
#pragma once

#include "ops/scan/rules.h"

namespace serried {

/// A chunk's earlier segments are added left to right if they are this few, and else as a tree.
constexpr int kFewSegments = 8;

/// One group of chunks. Without columns, a GPU tries to hold such a row on the chip.
constexpr int64_t kLongestHeldRow = int64_t{kChunk} * kScanGroup;

/// The chunks of such a row are added up by lanes instead of segments.
inline bool has_levels(Extent row) { return row.length > kLongestHeldRow; }

/// Adds `count` numbers, and zeros up to kScanGroup, as a warp does by halves.
template <int kDistance = 1, class Read>
auto add_as_tree(Read read, int count, int first = 0) -> decltype(read(0)) {
  if constexpr (kDistance == kScanGroup) {
    return first < count ? read(first) : 0;
  } else {
    return add_as_tree<2 * kDistance>(read, count, first) +
           add_as_tree<2 * kDistance>(read, count, first + kDistance);
  }
}

/// A chunk's sum, from those of its `count` lanes or segments.
template <class Read>
auto add_chunk_parts(Read sum_of, int count, bool by_lanes) {
  const int earlier = by_lanes ? count : count - 1;
  decltype(sum_of(0)) sum = 0;
  if (by_lanes || earlier > kFewSegments) {
    sum = add_as_tree(sum_of, earlier);
  } else {
    SERRIED_NO_UNROLL
    for (int i = 0; i < earlier; ++i) sum += sum_of(i);
  }
  return by_lanes ? sum : sum + sum_of(earlier);
}

template <class Real>
Real sum_under(Mass<Real> mass, Real higher_peak) {
  return mass.sum * weight_under_peak(mass.peak - higher_peak);
}

/// A result is `finish(raise(x - peak), scale)`, where the peak is that of x's own chunk. A NaN, or
/// +inf, spoils the sum. A row of -inf has a sum of 0, and gives NaN unless `kFills`.
template <class Number, bool kIsLog, bool kFills>
struct SoftmaxRule {
  using Real = Number;
  static constexpr bool kLog = kIsLog;

  Real empty;

  static SoftmaxRule of(const ScanMode& mode) { return {start_value<Real>(mode)}; }

  static Real scale(Real sum) { return kLog ? logarithm(sum) : 1 / sum; }

  /// For one chunk of a row of several.
  static Real scale(Real chunk_peak, Mass<Real> row) {
    return kLog ? row.peak - chunk_peak + logarithm(row.sum)
                : weight_under_peak(chunk_peak - row.peak) / row.sum;
  }

  static Real raise(Real lowered) { return kLog ? lowered : weight_under_peak(lowered); }
  static Real weight(Real raised) { return kLog ? weight_under_peak(raised) : raised; }

  [[nodiscard]] Real finish(Real raised, Real scale) const {
    const bool is_empty = kFills & (scale == (kLog ? -infinity<Real>() : infinity<Real>()));
    return select(is_empty, empty, kLog ? raised - scale : raised * scale);
  }
};

}  // namespace serried
