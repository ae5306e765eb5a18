// Softmax without tiles, for rows of one length and for small calls. A warp holds a chunk's worth
// of values in registers: several short rows, or its share of a long one. Sums keep the order of
// ops/scan/softmax.h.
#pragma once

#include "ops/scan/cuda/outside.cuh"
#include "ops/scan/cuda/softmax.cuh"
#include "rows/cuda/small_call.cuh"

namespace serried::cuda {

/// The whole warp must call, and no value may be NaN.
template <int kTeam, class Real>
Real team_peak(Real own) {
  if constexpr (kTeam == kWarp && kSame<Real, float>) {
    return from_order_key<float>(
        __reduce_max_sync(kWholeWarp, mirror_negatives(bit_cast<int32_t>(own))));
  } else {
#pragma unroll
    for (int distance = kTeam / 2; distance > 0; distance /= 2)
      own = ::fmax(own, __shfl_xor_sync(kWholeWarp, own, distance));
    return own;
  }
}

/// Rows that start `kSpan` places apart. Place `kWarp * slot + lane` is in that lane's `slot`. The
/// whole warp must make every call.
template <class Rule, int kSpan>
class HeldRows {
 public:
  using Real = typename Rule::Real;

  HeldRows(int rows, int length) : rows_(rows), length_(length) {}

  template <class Element>
  void load(int64_t address, int64_t row_bytes) {
    Element loaded[kSlots];
    each_place<Element>(address, row_bytes, [&](int slot, bool exists, int64_t at) {
      loaded[slot] = exists ? load_global<Element>(at) : convert<Element>(-infinity<float>());
    });
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) values_[slot] = convert<Real>(loaded[slot]);
  }

  template <class Element>
  void store(int64_t address, int64_t row_bytes) const {
    each_place<Element>(address, row_bytes, [&](int slot, bool exists, int64_t at) {
      if (exists) store_global(at, convert<Element>(values_[slot]));
    });
  }

  /// Takes each row's peak from its values and raises them. Gives the last row's peak.
  Real raise() {
    Real peak = 0;
#pragma unroll
    for (int first = 0; first < kSlots; first += kRowSlots) {
      if (first % kBatch == 0 && first * kWarp >= rows_ * kSpan) break;
      peak = Mass<Real>::none().peak;
#pragma unroll
      for (int slot = first; slot < first + kRowSlots; ++slot) peak = ::fmax(peak, values_[slot]);
      peak = team_peak<kRowLanes>(peak);
      raise(first, peak);
    }
    return peak;
  }

  /// Likewise for the row whose slots start at `first`, whose peak is known.
  void raise(int first, Real peak) {
    each_slot_of(first, [&](int slot) { values_[slot] = Rule::raise(values_[slot] - peak); });
  }

  /// Gives each lane the sum of the row that has the lane's number among its slots. Where a slot
  /// has several rows, it leaves their scales in the storage instead.
  Real add_up() {
#pragma unroll
    for (int first = 0; first < kSlots; first += kRowSlots) {
      if (first % kBatch == 0 && first * kWarp >= rows_ * kSpan) break;
      each_slot_of(first, [&](int slot) { storage()[slot * kPitch + warp_lane()] = weight(slot); });
    }
    __syncwarp();
    Real* segment = storage() + warp_lane() * kPitch;
    const int own = warp_lane() % kRowSlots;
    Real sum = 0;
    if (warp_lane() * kWarp < rows_ * kSpan && own * kWarp < length_) {
#pragma unroll
      for (int i = 0; i < kWarp; ++i) {
        sum = (i % kSpan == 0 ? 0 : sum) + segment[i];
        if (kSpan < kWarp && (i + 1) % kSpan == 0) segment[i] = Rule::scale(sum);
      }
    }
    __syncwarp();
    if constexpr (kRowSlots == 1) return sum;

    const int last = (length_ - 1) / kWarp;
    Real before = 0;
    if (kRowSlots <= kFewSegments || last <= kFewSegments) {
#pragma unroll
      for (int other = 0; other < lesser(kRowSlots - 1, kFewSegments); ++other) {
        const Real earlier = __shfl_sync(kWholeWarp, sum, other, kRowSlots);
        before += other < last ? earlier : 0;
      }
    } else {
      before = own < last ? sum : 0;
#pragma unroll
      for (int distance = kRowSlots / 2; distance > 0; distance /= 2)
        before += __shfl_xor_sync(kWholeWarp, before, distance);
    }
    return before + __shfl_sync(kWholeWarp, sum, last, kRowSlots);
  }

  /// The sum of one chunk of a row that has levels.
  [[nodiscard]] Real add_by_lanes() const {
    Real sum = 0;
    each_slot_of(0, [&](int slot) { sum += weight(slot); });
    return join_warp(sum, [](Real a, Real b) { return a + b; });
  }

  /// Each lane has the `scale` of the row that add_up() gave it.
  void finish(Rule rule, Real scale) {
#pragma unroll
    for (int first = 0; first < kSlots; first += kRowSlots) {
      if (first % kBatch == 0 && first * kWarp >= rows_ * kSpan) break;
      const Real own = kSpan < kWarp ? storage()[first * kPitch + (warp_lane() | (kSpan - 1))]
                                     : __shfl_sync(kWholeWarp, scale, first);
      each_slot_of(first, [&](int slot) { values_[slot] = rule.finish(values_[slot], own); });
    }
  }

 private:
  static constexpr int kSlots = kChunk / kWarp;
  static constexpr int kRowSlots = greater(kSpan / kWarp, 1);
  static constexpr int kRowLanes = lesser(kSpan, kWarp);
  static constexpr int kPitch = kWarp + 1;
  static constexpr int kBatch = 8;  ///< Slots that are worked on or skipped together.

  static Real* storage() { return &dynamic_storage<Real>() + agreed_warp() * kSlots * kPitch; }

  [[nodiscard]] Real weight(int slot) const { return Rule::weight(values_[slot]); }

  template <class Visit>
  void each_slot_of(int first, Visit visit) const {
#pragma unroll
    for (int i = 0; i < kRowSlots; ++i) {
      if (i > 0 && i % kBatch == 0 && i * kWarp >= length_) break;
      visit(first + i);
    }
  }

  /// Calls `visit(slot, whether a row has that place, its address)`.
  template <class Element, class Visit>
  void each_place(int64_t address, int64_t row_bytes, Visit visit) const {
    constexpr int kSlotRows = kWarp / kRowLanes;
    const int row = warp_lane() / kRowLanes;
    const int place = warp_lane() % kRowLanes;
    address += row * row_bytes + place * sizeof(Element);
#pragma unroll
    for (int first = 0; first < kSlots; first += kRowSlots, address += kSlotRows * row_bytes) {
      const int left = row + first / kRowSlots * kSlotRows < rows_ ? length_ - place : 0;
#pragma unroll
      for (int i = 0; i < kRowSlots; ++i)
        visit(first + i, i * kWarp < left, address + i * kWarp * sizeof(Element));
    }
  }

  int rows_;
  int length_;
  Real values_[kSlots];
};

/// Joins the masses of a row's chunks, of which there are at most a chunk. The whole warp must
/// call.
template <class Real>
Mass<Real> join_chunk_masses(const Mass<Real>* masses, int count) {
  const Mass<Real> none = Mass<Real>::none();
  Mass<Real> group = none;
  Mass<Real> own = none;
#pragma unroll 1
  for (int first = 0; first < count; first += kWarp) {
    group = join_warp_masses(first + warp_lane() < count ? masses[first + warp_lane()] : none);
    if (first == warp_lane() * kWarp) own = group;
  }
  return count <= kWarp ? group : join_warp_masses(own);
}

/// A warp takes `rows_per_warp` rows of one length, which is at most `kSpan`.
template <class In, class Rule, class Out, int kSpan>
__global__ void __launch_bounds__(kLeastSmallCallThreads,
                                  softmax_row_blocks(sizeof(typename Rule::Real)))
    softmax_short_rows(const __grid_constant__ EqualRows rows, const ScanMode mode,
                       const int rows_per_warp) {
  const int64_t first = RowTeam(1).row * rows_per_warp;
  await_previous_kernel();
  if (first >= rows.count) return;
  HeldRows<Rule, kSpan> held(static_cast<int>(lesser<int64_t>(rows.count - first, rows_per_warp)),
                             rows.length);
  held.template load<In>(rows.in.address + first * rows.in.step, rows.in.step);
  held.raise();
  held.finish(Rule::of(mode), Rule::scale(held.add_up()));
  held.template store<Out>(rows.out.address + first * rows.out.step, rows.out.step);
}

/// A team of warps takes a row of adjacent values. If it cannot hold them all, it reads them again,
/// mostly from the cache.
template <class In, class Rule, class Out>
__global__ void __launch_bounds__(kMostBlockThreads, sizeof(typename Rule::Real) == 4 ? 2 : 1)
    softmax_by_teams(const __grid_constant__ ScanLayout layout, const ScanMode mode,
                     const int team_warps, const bool fills_outside) {
  using Real = typename Rule::Real;
  __shared__ Mass<Real> all_masses[kMostBlockThreads / kWarp * kSoftmaxRounds];
  const RowTeam team(team_warps);
  Mass<Real>* masses = all_masses + team.first_warp * kSoftmaxRounds;
  const int64_t own = lesser(team.row, layout.rows.count - 1);
  await_previous_kernel();
  const Extent row = layout.rows.extent(own);
  if (fills_outside)
    fill_outside<Out>(layout, team.row, team.member * kWarp + warp_lane(), team.warps * kWarp);
  const int length = team.row == own ? static_cast<int>(row.length) : 0;
  const int chunks = (length + kChunk - 1) / kChunk;
  const int64_t from = layout.in.from_index(layout.rows, own, row, 0, 0).address;
  const int64_t to = layout.out.from_index(layout.rows, own, row, 0, 0).address;

  HeldRows<Rule, kChunk> held(1, 0);
  const auto load = [&](int number) {
    held = {1, lesser(length - number * kChunk, kChunk)};
    held.template load<In>(from + number * kChunk * sizeof(In), 0);
  };
  Mass<Real> mass{};
  int number = team.member;
#pragma unroll 1
  for (; number < chunks; number += team.warps) {
    load(number);
    mass.peak = held.raise();
    mass.sum = has_levels(row) ? held.add_by_lanes() : held.add_up();
    if (warp_lane() == 0) masses[number] = mass;
  }
  __syncthreads();
  if (team.member >= chunks) return;
  const Mass<Real> whole = chunks > 1 ? join_chunk_masses(masses, chunks) : mass;
  // Backwards, since the last chunk is still held.
#pragma unroll 1
  for (number -= team.warps; true;) {
    held.finish(Rule::of(mode), chunks > 1 ? Rule::scale(mass.peak, whole) : Rule::scale(mass.sum));
    held.template store<Out>(to + number * kChunk * sizeof(Out), 0);
    number -= team.warps;
    if (number < 0) return;
    load(number);
    mass = masses[number];
    held.raise(0, mass.peak);
  }
}

}  // namespace serried::cuda
