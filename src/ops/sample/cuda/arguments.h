// What the host hands to the kernels of sample.
#pragma once

#include "ops/sample/requests.h"
#include "ops/sample/tuning.h"
#include "ops/select/cuda/arguments.h"

namespace serried::cuda {

/// Whether the maxima of a long row's groups bound its top k closely, which saves a second pass.
constexpr bool is_bounded_by_maxima(int64_t top_k, int64_t length) {
  return top_k > 0 && top_k <= kMostBoundedK && top_k * 2 * kWarp <= length;
}

/// The steps of which a thread has the counts, 16 bits for each.
constexpr int kOwnSteps = kGapSteps / kBlockThreads;
static_assert(kOwnSteps * sizeof(uint16_t) == sizeof(uint64_t));

/// What the first pass leaves of a tile. A thread's values are a group.
template <class Real>
union TileSummary {
  Real maxima[kBlockThreads];
  uint64_t counts[kBlockThreads];
};

struct alignas(kVectorBytes) ChunkMasses {
  unsigned long long all;
  unsigned long long kept;
};

/// The values of a long row among which its cutoff lies. They are its candidates.
template <class Real>
struct Window {
  Real upper;
  Real lower;

  [[nodiscard]] bool is_empty() const { return upper < lower; }
};

template <class Real>
struct alignas(2 * sizeof(Real)) Candidate {
  Real value;
  uint32_t index;
};

template <class Real>
struct LongRowState {
  sampling::Rule<Real> rule;  ///< All that the first pass writes.
  Window<Real> window;
  uint32_t candidates;   ///< Including those that found no room.
  bool is_done = false;  ///< Without the second pass.
};

/// A long row's state is at its place in the list, and all else at its tiles' tickets.
template <class Real>
struct SampleScratch {
  LongRowState<Real>* states;
  Real* peaks;
  TileSummary<Real>* summaries;
  ChunkMasses* masses;
  Candidate<Real>* candidates;
};

constexpr int kTileChunks = kSampleTile / kChunk;

struct SampleArguments {
  sampling::Requests requests;
  LineList block_rows;
  LineList long_rows;  ///< With a ticket for each tile.
  int rows_per_warp;
};

/// What a warp or a block needs to look for a value.
template <int kThreads>
struct CrewStorage {
  static constexpr int kBins = kThreadBins * kThreads;
  static constexpr int kFew = lesser(kComparedItems, kThreads);

  struct alignas(kVectorBytes) Weighed {
    uint64_t key;
    uint64_t weight;
  };

  union {
    /// The low words and the high ones, as shared memory has no quick atomics of 64 bits.
    uint32_t bins[2][kBins];
    Weighed compared[kFew];
  };
  uint32_t few_places[kFew];
  uint32_t in_range;
};

/// A warp of the first kernel holds a row for each lane, or one for all.
template <class Real>
struct ShortRowStorage {
  Real values[kChunk];
  CrewStorage<kWarp> crew;
};

}  // namespace serried::cuda
