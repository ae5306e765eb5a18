// The two passes over the tiles of long rows. A warp holds a chunk, and a thread a group of it.
#pragma once

#include "ops/sample/cuda/arguments.h"
#include "ops/sample/cuda/items.cuh"
#include "ops/select/cuda/levels.cuh"

namespace serried::cuda {

/// The index in its row of a group's i-th value. A group is made of vectors, a warp's width apart.
template <class Element>
uint32_t index_in_group(uint32_t group, uint32_t i) {
  constexpr uint32_t kWidth = kVectorBytes / sizeof(Element);
  return group / kWarp * kChunk + (i / kWidth * kWarp + group % kWarp) * kWidth + i % kWidth;
}

/// Past the row's end its values are -inf.
template <class Element, bool kWalked>
void load_group(const Logits<Element, kWalked>& logits, uint32_t group,
                RealFor<Element> (&values)[kWarp]) {
  using Real = RealFor<Element>;
  constexpr int kWidth = kVectorBytes / sizeof(Element);
  const uint32_t first = index_in_group<Element>(group, 0);
  const auto address = reinterpret_cast<int64_t>(logits.data + first);
  if (!kWalked && address % kVectorBytes == 0 && (group / kWarp + 1) * kChunk <= logits.length) {
    const auto* vectors = in_global<Vector<Element, kWidth>>(address);
#pragma unroll
    for (int i = 0; i < kWarp; i += kWidth) {
      const auto vector = vectors[i / kWidth * kWarp];
#pragma unroll
      for (int j = 0; j < kWidth; ++j) values[i + j] = convert<Real>(vector.at[j]);
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < kWarp; ++i) {
    const uint32_t index = first + index_in_group<Element>(0, i);
    values[i] = index < logits.length ? logits[index] : -infinity<Real>();
  }
}

/// Counts steps down from a peak. The steps of any two peaks line up, kOwnSteps at a time, so the
/// counts of tiles can be added. All this is approximate, and what follows from it is checked.
template <class Real>
class GapSteps {
 public:
  GapSteps(Real peak, Real coldness)
      : peak_(peak), scale_(lesser(coldness * kStepsPerGap, kLargestFloat<Real>)) {
    const Real phase = (origin_of(peak) - peak * (scale_ / kOwnSteps) + Real{0.5}) * kOwnSteps;
    phase_ = is_nan(phase) ? 0 : phase;
  }

  [[nodiscard]] Real step_of(Real x) const { return multiply_add(peak_ - x, scale_, phase_); }
  [[nodiscard]] Real value_at(Real step) const { return peak_ - (step - phase_) / scale_; }

  /// By how many times kOwnSteps the steps of a lower peak lie further on.
  [[nodiscard]] Real shift_of(Real lower) const { return origin_of(peak_) - origin_of(lower); }

 private:
  [[nodiscard]] Real origin_of(Real peak) const {
    return nearest_integer(peak * (scale_ / kOwnSteps));
  }

  Real peak_;
  Real scale_;
  Real phase_;
};

/// Calls `visit(the row's place in the list, its entry, the tile's number in it)` if there is such
/// a ticket.
template <class Visit>
void with_tile(const LineList& list, int64_t ticket, Visit visit) {
  for_each_listed_line(
      list, ticket, lesser(ticket + 1, list.tickets()),
      [&](int64_t at, Listed entry, uint32_t tile, uint32_t) { visit(at, entry, tile); });
}

/// What a row needs of each of its tiles. Counts come with the peak.
enum class Summary : unsigned char { maxima, counts, peak };

template <class Real>
Summary summary_for(const Rule<Real>& rule, uint32_t length) {
  if (is_bounded_by_maxima(rule.top_k, length)) return Summary::maxima;
  return rule.top_k > 0 || rule.has_top_p() ? Summary::counts : Summary::peak;
}

/// The first pass. The options take as many instructions as the rest, so one thread reads what the
/// tile needs of them, and meanwhile one in the row's first tile reads all.
template <class Element, bool kWalked, class Real = RealFor<Element>>
__global__ __launch_bounds__(kBlockThreads, sample_tile_blocks(sizeof(Real))) void summarize_tiles(
    const __grid_constant__ SampleArguments arguments, const SampleScratch<Real> scratch) {
  // The last is for all that lies further down.
  __shared__ Vector<uint32_t, kOwnSteps> counts[kBlockThreads + 1];
  __shared__ Real coldness;
  __shared__ Summary kind;
  await_previous_kernel();
  with_tile(arguments.long_rows, blockIdx.x, [&](int64_t at, Listed entry, uint32_t tile) {
    const auto logits = Logits<Element, kWalked>::of(arguments.requests.source, entry.line);
    Real values[kWarp];
    load_group(logits, tile * kBlockThreads + thread_index(), values);
    if (thread_index() == 0) {
      const Rule<Real> rule = arguments.requests.rule<Real>(entry.line, logits.length);
      coldness = rule.coldness;
      kind = summary_for(rule, logits.length);
    }
    if (tile == 0 && thread_index() == kWarp)
      scratch.states[at].rule = arguments.requests.rule<Real>(entry.line, logits.length);
    counts[thread_index()] = {};
    Real maximum = -infinity<Real>();
#pragma unroll
    for (const Real x : values) maximum = greater_or_nan(maximum, x);
    const Real peak = WholeBlock::peak<Real>(key_of(maximum));
    TileSummary<Real>& summary = scratch.summaries[blockIdx.x];
    if (kind == Summary::maxima) {
      summary.maxima[thread_index()] = maximum;
      return;
    }

    if (thread_index() == 0) scratch.peaks[blockIdx.x] = peak;
    if (kind == Summary::peak) return;
    const GapSteps<Real> steps(peak, coldness);
#pragma unroll
    for (const Real x : values) {
      const auto step = static_cast<int>(lesser(Real{kGapSteps}, steps.step_of(x)));
      atomicAdd(reinterpret_cast<uint32_t*>(counts) + step, 1);
    }
    __syncthreads();
    const auto own = counts[thread_index()];
    uint64_t packed = 0;
#pragma unroll
    for (int i = 0; i < kOwnSteps; ++i) packed |= uint64_t{own.at[i]} << 16 * i;
    summary.counts[thread_index()] = packed;
  });
}

/// Where a long row's candidates go.
template <class Real>
struct CandidateList {
  Candidate<Real>* items;
  uint32_t capacity;

  CandidateList(const SampleScratch<Real>& scratch, Listed entry)
      : items(as_global(scratch.candidates + int64_t{entry.first_ticket} * kTileCandidates)),
        capacity(entry.tickets * kTileCandidates) {}
};

/// Adds up each chunk's masses, and lists the values in the window. It starts with the last tiles,
/// which may still be in the cache.
template <class Element, bool kWalked, class Real = RealFor<Element>>
__global__ __launch_bounds__(kBlockThreads, sample_tile_blocks(sizeof(Real))) void weigh_tiles(
    const __grid_constant__ SampleArguments arguments, const SampleScratch<Real> scratch) {
  await_previous_kernel();
  const int64_t ticket = gridDim.x - 1 - blockIdx.x;
  with_tile(arguments.long_rows, ticket, [&](int64_t at, Listed entry, uint32_t tile) {
    const LongRowState<Real>& state = scratch.states[at];
    const Rule<Real> rule = state.rule;
    const Window<Real> window = state.window;
    if (state.is_done) return;
    const auto logits = Logits<Element, kWalked>::of(arguments.requests.source, entry.line);
    const uint32_t group = tile * kBlockThreads + thread_index();
    Real values[kWarp];
    load_group(logits, group, values);

    uint32_t inside = 0;
#pragma unroll
    for (int i = 0; i < kWarp; ++i) {
      if (values[i] <= window.upper && values[i] >= window.lower) inside |= 1U << i;
    }
    ChunkMasses masses{};
#pragma unroll
    for (const Real x : values) {
      const uint64_t mass = rule.mass(x);
      masses.all += mass;
      if (x > window.upper && rule.passes_min_p(x)) masses.kept += mass;
    }
    masses = {warp_sum(masses.all), warp_sum(masses.kept)};
    if (warp_lane() == 0) scratch.masses[ticket * kTileChunks + block_warp()] = masses;

    if (!__any_sync(kWholeWarp, inside != 0)) return;
    // The compiler makes this one atomic for the warp.
    uint32_t place = atomicAdd(&scratch.states[at].candidates, __popc(inside));
    const CandidateList<Real> list(scratch, entry);
    // The values are read again, as registers cannot be indexed.
    for (; inside != 0 && place < list.capacity; inside &= inside - 1) {
      const uint32_t index = index_in_group<Element>(group, __ffs(inside) - 1);
      list.items[place++] = {logits[index], index};
    }
  });
}

}  // namespace serried::cuda
