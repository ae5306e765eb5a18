// A block's way to the k smallest of some candidates: it narrows a bound by counting digits until
// few enough pass, and sorts those.
#pragma once

#include "cuda/kernels/block_scan.cuh"
#include "cuda/kernels/levels.cuh"

namespace serried::cuda {

template <class Key, int kItems>
struct BlockSelector {
  using Entry = Ranked<Key>;
  static constexpr int kCapacity = kBlockThreads * kItems;
  static constexpr int kDigits = 1 << kSelectDigitBits;
  static constexpr int kLoads = sizeof(Key) == 8 ? kBlockSelectLoads / 2 : kBlockSelectLoads;

  Entry* entries;
  uint32_t* parents;
  uint32_t* histogram;

  template <class Candidates>
  void select(const Candidates& candidates, uint32_t k, Entry bound) const {
    // Sorting many more than k would cost more than another look at them.
    const uint32_t enough = lesser(2 * k + kBlockThreads, uint32_t{kCapacity});
    uint32_t held = candidates.count;
    // A parent's bound mostly does, unless the values are sorted or tied.
    bool worth_a_try = held <= enough || candidates.parents != nullptr;
#pragma unroll 1
    for (;; worth_a_try = true) {
      if (worth_a_try) held = collect(candidates, bound);
      if (held <= enough) break;
      bound = narrow(candidates, k, enough, bound);
    }
    merge_sort<kBlockThreads, kItems>(entries, static_cast<int>(held));
  }

 private:
  /// Calls `visit` with each batch of a thread's candidates. Whole warps call it together.
  template <class Candidates, class Visit>
  static void for_each_batch(const Candidates& candidates, Visit visit) {
#pragma unroll 1
    for (uint32_t done = 0; done < candidates.count; done += kLoads * kBlockThreads) {
      Entry batch[kLoads];
      candidates.template read<kBlockThreads>(done + thread_index(), batch);
      visit(batch);
    }
  }

  /// Counts the candidates up to `bound`, and keeps them if they fit.
  template <class Candidates>
  [[nodiscard]] uint32_t collect(const Candidates& candidates, Entry bound) const {
    __shared__ uint32_t held;
    __syncthreads();
    if (thread_index() == 0) held = 0;
    __syncthreads();
    for_each_batch(candidates, [&](const Entry(&batch)[kLoads]) {
      uint32_t own = 0;
#pragma unroll
      for (const Entry& entry : batch) own += bound < entry ? 0 : 1;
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

  /// The numbers among which the k-th candidate's lies: keys or, once it is known, indices.
  struct Range {
    Key low;
    Key high;
    uint32_t before;   ///< Candidates below it.
    uint32_t through;  ///< Those and the ones in it.
  };

  /// A bound that from k to `enough` candidates pass.
  template <class Candidates>
  [[nodiscard]] Entry narrow(const Candidates& candidates, uint32_t k, uint32_t enough,
                             Entry bound) const {
    Range range{0, bound.key, 0, ~0U};
    bool tied = false;
#pragma unroll 1
    while (range.through > enough) {
      if (!tied && range.low == range.high) {
        tied = true;
        bound.key = range.low;
        range.low = 0;
        range.high = candidates.keys.line.length - 1;
      }
      range = split(candidates, k, range, tied, bound.key);
    }
    return tied ? Entry{range.high, bound.key} : Entry::last_of(range.high);
  }

  /// Divides a range into kDigits parts, and gives the one that holds the k-th candidate. That is
  /// cut to the numbers that were seen, so close values cost one more pass and not one for each
  /// digit.
  template <class Candidates>
  [[nodiscard]] Range split(const Candidates& candidates, uint32_t k, Range range, bool tied,
                            Key tied_key) const {
    constexpr int kEach = kDigits / kBlockThreads;
    __shared__ Key seen[2][kBlockThreads / kWarp];
    __shared__ Range found;
    const Key span = range.high - range.low;
    const int shift = greater(64 - __clzll(span) - kSelectDigitBits, 0);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kEach; ++i) histogram[i * kBlockThreads + thread_index()] = 0;
    __syncthreads();

    Key least = span;
    Key most = 0;
    for_each_batch(candidates, [&](const Entry(&batch)[kLoads]) {
#pragma unroll
      for (const Entry& entry : batch) {
        const Key offset = (tied ? entry.index : entry.key) - range.low;
        if (offset > span || entry.index == Entry::end().index || (tied && entry.key != tied_key))
          continue;
        atomicAdd(&histogram[offset >> shift], 1U);
        least = lesser(least, offset);
        most = greater(most, offset);
      }
    });
    least = warp_least(least);
    most = ~warp_least(static_cast<Key>(~most));
    if (warp_lane() == 0) {
      seen[0][block_warp()] = least;
      seen[1][block_warp()] = most;
    }
    __syncthreads();

    const uint32_t* counts = histogram + thread_index() * kEach;
    uint32_t own = 0;
#pragma unroll
    for (int i = 0; i < kEach; ++i) own += counts[i];
    uint32_t before = range.before + static_cast<uint32_t>(scan_block(own).through_own) - own;
    if (before < k && k <= before + own) {
      int digit = 0;
      while (before + counts[digit] < k) before += counts[digit++];
#pragma unroll 1
      for (int warp = 0; warp < kBlockThreads / kWarp; ++warp) {
        least = lesser(least, seen[0][warp]);
        most = greater(most, seen[1][warp]);
      }
      const Key first = static_cast<Key>(thread_index() * kEach + digit) << shift;
      const Key last = first + ((Key{1} << shift) - 1);
      found = {range.low + greater(first, least), range.low + lesser(last, most), before,
               before + counts[digit]};
    }
    __syncthreads();
    return found;
  }
};

/// A block takes each line of a class: all of it, or what lies under its levels if it is long.
template <class Bits, bool kWalked, int kItems>
__global__ __launch_bounds__(
    kBlockThreads,
    kItems == kSmallSortItems && sizeof(Bits) < 8
        ? kSmallSelectBlocks
        : kLargeSelectBlocks) void select_by_blocks(const __grid_constant__ SelectArguments
                                                        arguments,
                                                    LineClass lines) {
  await_previous_kernel();
  const LineList& list = arguments.lists[lines];
  auto& room = dynamic_room<BlockRoom<KeyOf<Bits>, kItems>>();
  const BlockSelector<KeyOf<Bits>, kItems> selector{room.entries, room.parents, room.histogram};
  const int64_t count = list.count();
#pragma unroll 1
  for (int64_t at = blockIdx.x; at < count; at += gridDim.x) {
    const Listed entry = list[at];
    const Levels<Bits, kWalked> levels{arguments, arguments.selection.line<Bits>(entry.line),
                                       entry.first_ticket};
    if (entry.tickets > 0 && levels.line.k > 0)
      select_line<kBlockThreads>(selector, levels, lines == kLongLines ? levels.top() : 0);
  }
}

}  // namespace serried::cuda
