// A block's way to the k smallest of some candidates: it narrows a bound by counting digits until
// few enough pass, and sorts those.
#pragma once

#include "ops/select/cuda/digit_counts.cuh"
#include "ops/select/cuda/levels.cuh"
#include "ops/select/tuning.h"
#include "runtime/cuda/block.cuh"

namespace serried::cuda {

template <class Key, int kThreads>
struct BlockSelector {
  using Entry = Ranked<Key>;
  using Storage = SelectStorage<Key, kThreads>;
  static constexpr uint32_t kCapacity = kThreads * Storage::kItems;
  static constexpr int kLoads = kBlockSelectLoads;

  Entry* entries;
  uint32_t* parents;
  uint32_t* histogram;

  template <class Candidates>
  uint32_t select(const Candidates& candidates, uint32_t k, Entry& bound, bool last) const {
    // Keeping many more than k would cost more than another look at them.
    const uint32_t enough = lesser(2 * k + kBlockThreads, last ? kCapacity : Storage::kMostParents);
    // The bound from the level above is mostly tight enough, unless the values are sorted or tied.
    bool narrows = candidates.count > enough && candidates.parents == nullptr;
    Candidates looked_at = candidates;
    uint32_t wanted = k;
    if (narrows && candidates.count > 4 * kSampledKeys) {
      // A guess, four standard deviations on the safe side, mostly saves a pass over all of them.
      looked_at.count = kSampledKeys;
      looked_at.spacing = candidates.count / kSampledKeys;
      const float share =
          static_cast<float>(k) * kSampledKeys / static_cast<float>(candidates.count);
      wanted =
          lesser<uint32_t>(static_cast<uint32_t>(share + 4 * square_root(share)) + 8, kSampledKeys);
    }
    uint32_t held = 0;
#pragma unroll 1
    for (;; narrows = true, looked_at = candidates, wanted = k) {
      const bool guesses = looked_at.spacing != 1;
      const uint32_t most = last && !guesses ? enough : wanted + wanted / 8 + kWarp;
      const Entry trial = narrows ? narrow(looked_at, wanted, most, bound) : bound;
      held = collect(candidates, trial);
      if (guesses && held < k) continue;
      bound = trial;
      if (held <= enough) break;
    }
    if (held <= kThreads) {
      sort_few(held);
      bound = entries[k - 1];
      return k;
    }
    if (last) merge_sort<kThreads, Storage::kItems>(entries, static_cast<int>(held));
    return held;
  }

 private:
  /// A thread for each entry counts those before it.
  void sort_few(uint32_t held) const {
    const bool has_entry = thread_index() < held;
    const Entry own = entries[thread_index()];
    Tally before;
#pragma unroll 8
    for (uint32_t i = 0; i < (has_entry ? held : 0); ++i) before.add_if_less(entries[i], own);
    __syncthreads();
    if (has_entry) entries[before.count()] = own;
    __syncthreads();
  }

  /// Counts the candidates up to `bound`, and keeps them if they fit.
  template <class Candidates>
  [[nodiscard]] uint32_t collect(const Candidates& candidates, Entry bound) const {
    __shared__ uint32_t held;
    __syncthreads();
    if (thread_index() == 0) held = 0;
    __syncthreads();
    candidates.template for_each_batch<kThreads, kLoads>(0, [&](const Entry(&batch)[kLoads]) {
      const uint32_t own = passing(batch, bound);
      const uint32_t through_own = scan_warp(own);
      uint32_t first = 0;
      if (warp_lane() == kWarp - 1) first = atomicAdd(&held, through_own);
      first = __shfl_sync(kWholeWarp, first, kWarp - 1) + through_own - own;
      if (own == 0 || first + own > kCapacity) return;
      Entry* next = entries + first;
#pragma unroll
      for (const Entry& entry : batch) {
        if (!(bound < entry)) *next++ = entry;
      }
    });
    __syncthreads();
    return held;
  }

  /// Finds a bound that from k to `enough` candidates pass.
  template <class Candidates>
  [[nodiscard]] Entry narrow(const Candidates& candidates, uint32_t k, uint32_t enough,
                             Entry bound) const {
    Range<Key> range{0, bound.key, 0, ~0U};  // of keys or, once the k-th is known, of indices
    bool tied = false;
#pragma unroll 1
    while (range.through > enough) {
      if (!tied && range.low == range.high) {
        tied = true;
        bound.key = range.low;
        range.low = 0;
        range.high = candidates.keys.line.length - 1;
      }
      DigitCounts<Key, kThreads> digits(histogram, range.low, range.high);
      candidates.template for_each_batch<kThreads, kLoads>(0, [&](const Entry(&batch)[kLoads]) {
#pragma unroll
        for (const Entry& entry : batch) {
          digits.add(tied ? entry.index : entry.key,
                     entry.index != Entry::end().index && (!tied || entry.key == bound.key));
        }
      });
      range = digits.part_with(k, range.before);
    }
    return tied ? Entry{range.high, bound.key} : Entry::last_of(range.high);
  }
};

/// Calls `visit(line, its entry, its position)` for this block's lines of a list.
template <class Bits, class Visit>
void for_each_own_line(const SelectArguments& arguments, LineClass lines, Visit visit) {
  await_previous_kernel();
  const LineList& list = arguments.lists[lines];
  const int64_t count = list.count();
#pragma unroll 1
  for (int64_t at = blockIdx.x; at < count; at += gridDim.x) {
    // One thread describes it, which keeps the description out of everyone's registers.
    __shared__ Line<Bits> line;
    const Listed entry = list[at];
    __syncthreads();
    if (thread_index() == 0) line = arguments.selection.line<Bits>(entry.line);
    __syncthreads();
    if (entry.tickets > 0 && line.k > 0) visit(line, entry, at);
  }
}

/// A block looks at all of a line, or at what lies under its levels if it is long.
template <class Bits, bool kWalked, int kThreads>
__global__ __launch_bounds__(kThreads, kResidentSortThreads / kThreads) void select_by_blocks(
    const __grid_constant__ SelectArguments arguments, LineClass lines) {
  auto& storage = dynamic_storage<SelectStorage<KeyOf<Bits>, kThreads>>();
  const BlockSelector<KeyOf<Bits>, kThreads> selector{storage.sorted.entries, storage.parents,
                                                      storage.histogram};
  for_each_own_line<Bits>(arguments, lines, [&](const Line<Bits>& line, Listed entry, int64_t) {
    const Levels<Bits, kWalked> levels{arguments, line, entry.first_ticket};
    select_line<kThreads>(selector, levels, lines == kLongLines ? levels.top() : 0);
  });
}

/// A block sorts the whole of a line that it has room for.
template <class Bits, bool kWalked, int kThreads>
__global__ __launch_bounds__(kThreads, kResidentSortThreads / kThreads) void sort_by_blocks(
    const __grid_constant__ SelectArguments arguments, LineClass lines) {
  using Storage = SortStorage<KeyOf<Bits>, kThreads>;
  auto* entries = dynamic_storage<Storage>().entries;
  for_each_own_line<Bits>(arguments, lines, [&](const Line<Bits>& line, Listed, int64_t) {
    const Keys<Bits, kWalked> keys{line, arguments.selection.rule};
    Bits loaded[Storage::kItems];
#pragma unroll
    for (int i = 0; i < Storage::kItems; ++i) loaded[i] = keys.load(i * kThreads + thread_index());
#pragma unroll
    for (int i = 0; i < Storage::kItems; ++i) {
      const uint32_t index = i * kThreads + thread_index();
      entries[index] = keys.ranked(index, loaded[i], 0);
    }
    __syncthreads();
    merge_sort<kThreads, Storage::kItems, true>(entries, static_cast<int>(line.length));
    emit_line<kThreads, kWalked>(arguments.selection, line, entries);
  });
}

}  // namespace serried::cuda
