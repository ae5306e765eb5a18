// How a warp or a block finds where a sum of weights reaches a target.
#pragma once

#include "ops/sample/cuda/arguments.h"
#include "runtime/cuda/block.cuh"

namespace serried::cuda {

using sampling::key_of;
using sampling::Reached;
using sampling::value_of;

/// The sum may have up to 63 bits. The whole warp must call.
inline uint64_t warp_sum(uint64_t own) {
  constexpr int kBits = 27;  // of a part, so that 32 of them fit a word
  uint64_t sum = 0;
#pragma unroll
  for (int shift = 0; shift < 63; shift += kBits) {
    const auto part = static_cast<uint32_t>(own >> shift) & ((1U << kBits) - 1);
    sum += uint64_t{__reduce_add_sync(kWholeWarp, part)} << shift;
  }
  return sum;
}

/// Keeps the compiler from moving the work for a value into the branch that uses it.
template <class T>
T pinned(const T& value) {
  return each_word(value, [](uint32_t word) {
    asm volatile("" : "+r"(word));
    return word;
  });
}

struct __attribute__((packed, aligned(4))) Binned {
  uint32_t bin;
  uint64_t weight;
};

/// A warp or a block. All of its threads must make every call, and get the same answers.
template <int kThreads>
struct Crew {
  using Storage = CrewStorage<kThreads>;
  static constexpr int kWarps = kThreads / kWarp;

  Storage& storage;

  static uint32_t rank() { return thread_index() % kThreads; }
  static void sync() { kWarps == 1 ? __syncwarp() : __syncthreads(); }

  /// `in_warp(number)` joins the numbers of a warp. `none` changes nothing in that.
  template <class T, class InWarp>
  static T join(T own, T none, InWarp in_warp) {
    own = in_warp(own);
    sync();
    if constexpr (kWarps > 1) {
      __shared__ T of_warps[kWarps];
      if (warp_lane() == 0) of_warps[block_warp()] = own;
      sync();
      own = in_warp(warp_lane() < kWarps ? of_warps[warp_lane()] : none);
    }
    return own;
  }

  static uint64_t sum(uint64_t own) {
    return join(own, uint64_t{0}, [](uint64_t number) { return warp_sum(number); });
  }

  template <int kLoads, class Weight>
  static uint64_t sum(uint32_t count, Weight weight) {
    uint64_t own = 0;
    fold<kLoads>(count, weight, uint64_t{0}, [&](uint64_t more) { own += more; });
    return sum(own);
  }

  template <class Real>
  static Real peak(KeyOf<Real> own) {
    using Key = KeyOf<Real>;
    return value_of<Real>(
        join(own, key_of(-infinity<Real>()), [](Key key) { return warp_least(key); }));
  }

  /// Calls `visit(load(i), i)` for this thread's share of `count` places. The loads of a batch
  /// overlap, and so does arithmetic in them.
  template <int kLoads, class Load, class Visit>
  static void for_each(uint32_t count, Load load, Visit visit) {
    in_batches<kLoads>(count, load, [&](auto loaded, uint32_t i) {
      if (i < count) visit(loaded, i);
    });
  }

  /// As for_each(), but it fills the last batch up with `none`. Without a branch, the compiler
  /// cannot put off a load until the one before it has arrived.
  template <int kLoads, class Load, class T, class Take>
  static void fold(uint32_t count, Load load, T none, Take take) {
    in_batches<kLoads>(count, load, [&](T loaded, uint32_t i) { take(i < count ? loaded : none); });
  }

  struct Found {
    Reached<uint32_t> place;
    uint64_t total;
  };

  /// The first of `count` places at which the sum of `weight(place)` reaches `target_of(the whole
  /// sum)`. Each thread adds up a run, and the run that holds the target is shared out again.
  template <class Weight, class TargetOf>
  static Found find(uint32_t count, Weight weight, TargetOf target_of) {
    Run run{0, count, 0};
    uint64_t total = 0;
    uint64_t target = 0;
    for (bool is_whole = true; is_whole || run.count > kThreadBins + 1; is_whole = false) {
      const uint32_t each = ceil_div<uint32_t>(run.count, kThreads) | 1;  // odd, for the banks
      const uint32_t skipped = lesser<uint64_t>(uint64_t{rank()} * each, run.count);
      Run own{run.first + skipped, lesser(each, run.count - skipped), 0};
      uint64_t sum = 0;
#pragma unroll 4  // by 3, NVRTC 13.0 runs past the end
      for (uint32_t i = 0; i < own.count; ++i) sum += weight(own.first + i);
      const BlockSums sums = scan(sum);
      if (is_whole) target = target_of(total = sums.all);
      own.before = sums.through_own - sum;
      const uint64_t left = lesser(target - run.before, sums.all);
      const bool holds = (own.before < left || rank() == 0) && left <= sums.through_own;
      own.before += run.before;
      run = share(holds, own);
    }
    Reached<uint32_t> place =
        sampling::walk_to(run.first, run.first + run.count - 1, weight, target - run.before);
    place.before += run.before;
    return {place, total};
  }

  /// As find(), over the first `bins` of kBins, to which `count` items add their weights. An item
  /// may be in none of them. A barrier must lie before the call.
  template <int kLoads, int kBins, class Load>
  [[nodiscard]] Found find_bin(uint32_t count, Load load, uint32_t bins, uint64_t target) const {
#pragma unroll
    for (uint32_t i = 0; i < kBins; i += kThreads)
      storage.bins[0][i + rank()] = storage.bins[1][i + rank()] = 0;
    sync();
    for_each<kLoads>(count, load, [&](Binned item, uint32_t) {
      if (item.bin < bins) add_to_bin(item.bin, item.weight);
    });
    sync();
    return find(bins, [&](uint32_t i) { return bin(i); }, [&](uint64_t) { return target; });
  }

  /// Going up, the key at which the weights of `count` items reach `target`. It is known to be at
  /// most `highest`, and equal keys have equal weights. Each round spreads the keys that are left
  /// over the bins, from the least to the greatest, so ties and clusters take no more rounds.
  template <int kLoads, class Key, class Load, class KeyOfItem, class Weight>
  [[nodiscard]] Reached<Key> reach_key(uint32_t count, Load load, KeyOfItem key_of_item,
                                       Weight weight, Key highest, uint64_t target) const {
    Reached<Key> at{0, 0, kHighest<uint64_t>};
    Key width = highest;
    uint32_t left = count;
    for (bool is_first = true; left > Storage::kFew; is_first = false) {
      constexpr KeyRange<Key> kEmpty{kHighest<Key>, 0};
      KeyRange<Key> range = kEmpty;
      for_each<kLoads>(count, load, [&](auto item, uint32_t i) {
        const Key key = key_of_item(item);
        if (key - at.value > width) return;
        range = {lesser(range.low, key), greater(range.high, key)};
        const uint32_t slot = is_first ? Storage::kFew : atomicAdd(&storage.in_range, 1);
        if (slot < Storage::kFew) storage.few_places[slot] = i;
      });
      sync();
      // None is in range only if the values have changed meanwhile.
      if (!is_first && storage.in_range > 0) left = storage.in_range;
      if (left <= Storage::kFew) break;
      range = join(range, kEmpty, [](KeyRange<Key> own) {
        return KeyRange<Key>{warp_least(own.low), warp_most(own.high)};
      });
      at.value = range.low;
      if (range.low >= range.high) return at;

      width = range.high - range.low;
      const int shift = greater(bit_width(width) - bit_width(Storage::kBins - 1), 0);
      if (rank() == 0) storage.in_range = 0;
      const auto binned = [&](uint32_t i) {
        const auto item = load(i);
        const Key offset = key_of_item(item) - at.value;
        return Binned{offset <= width ? static_cast<uint32_t>(offset >> shift) : ~0U, weight(item)};
      };
      const Reached<uint32_t> chosen =
          find_bin<kLoads, Storage::kBins>(count, binned, (width >> shift) + 1, target - at.before)
              .place;
      const Key skipped = Key{chosen.value} << shift;
      at = {at.value + skipped, at.before + chosen.before, chosen.own};
      width = lesser(width - skipped, (Key{1} << shift) - 1);
    }
    const uint32_t slot = lesser(rank(), left - 1);
    const auto own = load(left < count ? storage.few_places[slot] : slot);
    Reached<Key> last =
        reach_among_few(left, Reached<Key>{key_of_item(own), 0, weight(own)}, target - at.before);
    last.before += at.before;
    return last;
  }

 private:
  struct Run {
    uint32_t first;
    uint32_t count;
    uint64_t before;
  };

  template <class Key>
  struct KeyRange {
    Key low;
    Key high;
  };

  template <int kLoads, class Load, class Visit>
  static void in_batches(uint32_t count, Load load, Visit visit) {
#pragma unroll 1
    for (uint32_t first = rank(); first < count; first += kLoads * kThreads) {
      decltype(load(0)) loaded[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i)
        loaded[i] = pinned(load(lesser(first + i * kThreads, count - 1)));
#pragma unroll
      for (int i = 0; i < kLoads; ++i) visit(loaded[i], first + i * kThreads);
    }
  }

  static BlockSums scan(uint64_t own) {
    if constexpr (kWarps > 1) return scan_block<kThreads>(own);
    own = scan_warp(own);
    return {own, __shfl_sync(kWholeWarp, own, kWarp - 1)};
  }

  /// What the one thread that `holds` has. A barrier must lie between two calls.
  template <class T>
  static T share(bool holds, T own) {
    if constexpr (kWarps == 1) {
      return shuffle(own, __ffs(__ballot_sync(kWholeWarp, holds)) - 1);
    } else {
      __shared__ T shared;
      if (holds) shared = own;
      sync();
      return shared;
    }
  }

  /// As reach_key(), where each of the first `count` threads has its `own` item.
  template <class Key>
  [[nodiscard]] Reached<Key> reach_among_few(uint32_t count, Reached<Key> own,
                                             uint64_t target) const {
    sync();
    if (rank() < count) storage.compared[rank()] = {own.value, own.own};
    sync();
    uint32_t ties = 0;
    uint32_t last_tie = kThreads;
#pragma unroll 4
    for (uint32_t i = 0; i < (rank() < count ? count : 0); ++i) {
      const auto other = storage.compared[i];
      if (static_cast<Key>(other.key) < own.value) own.before += other.weight;
      if (static_cast<Key>(other.key) != own.value) continue;
      ++ties;
      last_tie = i;
    }
    own.own *= ties;
    return share(last_tie == rank() && own.before < target && target <= own.before + own.own, own);
  }

  [[nodiscard]] uint64_t bin(uint32_t i) const {
    return uint64_t{storage.bins[1][i]} << 32 | storage.bins[0][i];
  }

  void add_to_bin(uint32_t i, uint64_t weight) const {
    const auto low = static_cast<uint32_t>(weight);
    const auto high = static_cast<uint32_t>((weight + atomicAdd(&storage.bins[0][i], low)) >> 32);
    if (high > 0) atomicAdd(&storage.bins[1][i], high);
  }
};

using WholeBlock = Crew<kBlockThreads>;

}  // namespace serried::cuda
