// What scans and softmax share. docs/numerics.md describes the order of a scan in words.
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
  /// As a Value: the reducer's identity, the limit of a narrower integer, or softmax's `empty`.
  uint64_t start;
  bool exclusive;
};

template <class Value>
Value start_value(const ScanMode& mode) {
  Value start;
  SERRIED_LIBC(memcpy)(&start, &mode.start, sizeof start);
  return start;
}

template <class Reducer>
typename Reducer::State scan_start(const ScanMode& mode) {
  const auto start = start_value<typename Reducer::Value>(mode);
  return Reducer::kSelects ? Reducer::step(Reducer::identity(), start, 0) : Reducer::identity();
}

/// Whether a result, as it is stored, can stand for its state. That of a product of floats cannot.
template <class Reducer>
constexpr bool kResumes = kFieldCount<typename Reducer::State> == 0;

/// As combine(), for a state that only becomes a result. A product then needs no normal form.
template <class Reducer, class State>
State with_carry(State carry, State state) {
  if constexpr (kResumes<Reducer>) {
    return Reducer::combine(carry, state);
  } else {
    return carry.times(state);
  }
}

/// Joins to a state within a chunk what comes before that chunk on each level from `first` on.
template <class Reducer, class State>
State with_carries(const State* carries, State state, int first = 0) {
  SERRIED_UNROLL
  for (int level = first; level < kChunkLevels; ++level)
    state = with_carry<Reducer>(carries[level], state);
  return state;
}

}  // namespace serried
