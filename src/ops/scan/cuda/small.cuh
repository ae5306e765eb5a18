// The one kernel of a small scan. A warp holds a chunk in shared memory, and a lane
// folds each segment of it, in the order of the tile kernels.
#pragma once

#include "ops/scan/cuda/outside.cuh"
#include "ops/scan/cuda/rescan.cuh"
#include "rows/cuda/small_call.cuh"
#include "runtime/cuda/global.cuh"

namespace serried::cuda {

/// One chunk of a row, or all of a short one, which `lanes` neighbouring threads share. The whole
/// warp must make every call.
template <class Value>
struct HeldChunk {
  static constexpr int kPitch = kScanGroup + 1;
  static constexpr int kAtOnce = 8;

  int lanes;
  int lane = thread_index() & (lanes - 1);
  Value* values = &dynamic_storage<Value>() + (thread_index() - lane) * kPitch;
  int length = 0;

  [[nodiscard]] int segments() const { return (length + kScanGroup - 1) / kScanGroup; }
  [[nodiscard]] Value& at(unsigned place) const { return values[place + place / kScanGroup]; }

  /// Calls `visit(value, place, whether the chunk has that place)` for the lane's share of
  /// neighbouring places. With `kChanges`, what it leaves in the value is kept.
  template <bool kChanges = false, class Visit>
  void each_across(Visit visit) const {
    each<kChanges>(lane, lanes, length, visit);
  }

  /// Likewise along the lane's own segment.
  template <bool kChanges = false, class Visit>
  void each_along(Visit visit) const {
    each<kChanges>(lane * kScanGroup, 1, lesser(length, (lane + 1) * kScanGroup), visit);
  }

  /// A batch is read before any of it is used, so that the waits for shared memory overlap.
  template <bool kChanges, class Visit>
  void each(int first, int step, int end, Visit visit) const {
#pragma unroll 1
    for (; first < end; first += kAtOnce * step) {
      Value batch[kAtOnce];
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) batch[n] = at(first + n * step);
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) visit(batch[n], first + n * step, first + n * step < end);
#pragma unroll
      for (int n = 0; kChanges && n < kAtOnce; ++n) at(first + n * step) = batch[n];
    }
    __syncwarp();
  }

  /// Joins the first `count` lanes' values from left to right. `note(lane, joined)` sees each step.
  template <class State, class Combine, class Note>
  State join(State start, State own, int count, Combine combine, Note note) const {
    const int most = __reduce_max_sync(kWholeWarp, count);
#pragma unroll 4
    for (int other = 0; other < most; ++other) {
      note(other, start);
      const State next = combine(start, __shfl_sync(kWholeWarp, own, other, lanes));
      if (other < count) start = next;
    }
    return start;
  }

  template <class In>
  void load(Stretch from) const {
    const auto load_some = [&](int first, In* loaded) {
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        const int place = first + n * lanes;
        if (place < length) loaded[n] = load_global<In>(from.address + place * from.step);
      }
    };
    // Every load is under way before the first is stored. The storage has room for all of them.
    In loaded[kScanGroup] = {};
#pragma unroll
    for (int n = 0; n < kScanGroup; n += kAtOnce) {
      if (n * lanes < length) load_some(lane + n * lanes, loaded + n);
    }
#pragma unroll
    for (int first = 0; first < kScanGroup; first += kAtOnce) {
      if (first * lanes >= length) break;
#pragma unroll
      for (int n = first; n < first + kAtOnce; ++n)
        at(lane + n * lanes) = convert<Value>(loaded[n]);
    }
    __syncwarp();
  }
};

/// `fold` scans a chunk by itself, and gives its total. `finish` then calls `store(place, result)`.
template <class Reducer, bool kChecks>
struct SmallScan {
  using Value = typename Reducer::Value;
  using Total = typename Reducer::State;

  Total start;
  bool exclusive;
  bool harmless = true;

  explicit SmallScan(const ScanMode& mode)
      : start(scan_start<Reducer>(mode)), exclusive(mode.exclusive) {}

  [[nodiscard]] Total fold(const HeldChunk<Value>& chunk) {
    Total own = start;
    chunk.each_along([&](Value value, int, bool is_inside) {
      if (is_inside) own = Reducer::step(own, value, 0);
    });
    harmless &= is_harmless<kChecks>(own);
    Total carry = start;
    const Total total =
        chunk.join(start, own, chunk.segments(), Reducer::combine, [&](int lane, Total before) {
          if (lane == chunk.lane) carry = before;
        });
    Total running = start;
    chunk.template each_along<true>([&](Value& value, int, bool) {
      const Total stepped = Reducer::step(running, value, 0);
      value = Reducer::finish(Reducer::combine(carry, exclusive ? running : stepped), 0);
      running = stepped;
    });
    return total;
  }

  template <class Store>
  void finish(const HeldChunk<Value>& chunk, int number, const Total* totals, Store store) const {
    Total carry = start;
#pragma unroll 1
    for (int earlier = 0; earlier < number; ++earlier)
      carry = Reducer::combine(carry, totals[earlier]);
    chunk.each_across([&](Value value, int place, bool is_inside) {
      if (is_inside)
        store(place, number == 0 ? value : Reducer::finish(Reducer::step(carry, value, 0), 0));
    });
  }
};

/// Does all of a team's work again. If rows may have several chunks, the whole block must call.
template <class In, class Real, class Out>
__attribute__((noinline)) void rescan_row(const ScanLayout& layout, bool exclusive, RowTeam team,
                                          int lanes, int64_t number, Extent row) {
  using Sum = UnboundedSum<Real>;
  __shared__ typename Sum::State totals[kBlockThreads / kWarp * kSmallCallRounds];
  const auto length = static_cast<int>(row.length);
#pragma unroll 1
  for (int pass = layout.in.source.longest > kChunk ? 0 : 1; pass < 2; ++pass) {
#pragma unroll 1
    for (int chunk = team.member; chunk == 0 || chunk * kChunk < length; chunk += team.warps) {
      auto carry = Sum::identity();
#pragma unroll 1
      for (int earlier = 0; earlier < pass * chunk; ++earlier)
        carry = Sum::combine(carry, totals[team.first_slot() + earlier]);
      const auto find = [&](const RowMemory& memory, int place) {
        return memory.from_index(layout.rows, number, row, chunk * kChunk + place, 0);
      };
      const auto total = rescan<In, Sum, Out>(layout, exclusive, find, true,
                                              lesser(length - chunk * kChunk, kChunk), lanes,
                                              &carry, pass == 0 ? -1 : 1);
      if (pass == 0 && warp_lane() == 0) totals[team.first_slot() + chunk] = total;
    }
    if (pass == 0) __syncthreads();
  }
}

/// Rows have one stride, no features, and at most kScanGroup chunks. A warp takes several short
/// ones if each has fewer `lanes` than it.
template <class In, class Reducer, class Out>
__global__ void __launch_bounds__(kBlockThreads, kSmallScanBlocks)
    scan_small(const __grid_constant__ ScanLayout layout, const ScanMode mode, const int team_warps,
               const int lanes, const bool fills_outside) {
  constexpr bool kChecks = kMayOverflow<Reducer, In>;
  using Rule = SmallScan<Reducer, kChecks>;
  __shared__ typename Rule::Total totals[kBlockThreads / kWarp * kSmallCallRounds];
  const RowTeam team(team_warps);
  HeldChunk<typename Rule::Value> chunk{lanes};
  const int64_t dealt = (team.row * kWarp + warp_lane()) >> (__ffs(lanes) - 1);
  const int64_t own = lesser(dealt, layout.rows.count - 1);
  await_previous_kernel();
  Extent row = layout.rows.extent(own);
  if (fills_outside)
    fill_outside<Out>(layout, dealt, team.member * kWarp + chunk.lane, team.warps * lanes);
  if (dealt != own) row.length = 0;

  const auto length = static_cast<int>(row.length);
  const int chunks = greater(ceil_div(length, kChunk), 1);
  auto* own_totals = totals + team.first_slot();
  Rule rule(mode);
  // The first pass finds the totals. A warp that has several chunks reads them again in the second.
#pragma unroll 1
  for (int pass = 0; pass < 2; ++pass) {
#pragma unroll 1
    for (int number = team.member; number < chunks; number += team.warps) {
      const auto find = [&](const RowMemory& memory) {
        return memory.from_index(layout.rows, own, row, number * kChunk, 0);
      };
      chunk.length = lesser(length - number * kChunk, kChunk);
      if (pass == 0 || chunks > team.warps) {
        chunk.template load<In>(find(layout.in));
        const auto total = rule.fold(chunk);
        if (pass == 0 && chunks > 1 && warp_lane() == 0) own_totals[number] = total;
      }
      if (pass == 0) continue;
      const Stretch to = find(layout.out);
      rule.finish(chunk, number, own_totals, [&](int place, auto result) {
        store_global(to.address + place * to.step, convert<Out>(result));
      });
    }
    if (pass == 1 ||
        (layout.in.source.longest > kChunk ? all_harmless<kChecks>(rule.harmless)
                                           : !kChecks || __all_sync(kWholeWarp, rule.harmless)))
      continue;
    if constexpr (kChecks)
      return rescan_row<In, typename Rule::Value, Out>(layout, mode.exclusive, team, lanes, own,
                                                       row);
  }
}

}  // namespace serried::cuda
