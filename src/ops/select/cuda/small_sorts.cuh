// Sorts in registers and shared memory, by a team, a warp or a block.
#pragma once

#include "runtime/cuda/warp.cuh"
#include "scalar/sort_key.h"

namespace serried::cuda {

/// Batcher's odd-even merge sort on a thread's registers.
template <class Entry, int kCount>
struct SortingNetwork {
  Entry (&items)[kCount];

  void run() { sort<0, kCount <= 16 ? 16 : kCount <= 32 ? 32 : 64>(); }

  template <int kLow, int kHigh>
  void order() {
    if constexpr (kHigh < kCount) {
      const Entry low = items[kLow];
      const Entry high = items[kHigh];
      const bool swaps = high < low;
      items[kLow] = swaps ? high : low;
      items[kHigh] = swaps ? low : high;
    }
  }

  template <int kAt, int kEnd, int kStride>
  void order_neighbours() {
    if constexpr (kAt + kStride < kEnd) {
      order<kAt, kAt + kStride>();
      order_neighbours<kAt + 2 * kStride, kEnd, kStride>();
    }
  }

  template <int kFirst, int kSize, int kStride>
  void merge() {
    if constexpr (2 * kStride >= kSize) {
      order<kFirst, kFirst + kStride>();
    } else {
      merge<kFirst, kSize, 2 * kStride>();
      merge<kFirst + kStride, kSize, 2 * kStride>();
      order_neighbours<kFirst + kStride, kFirst + kSize, kStride>();
    }
  }

  template <int kFirst, int kSize>
  void sort() {
    if constexpr (kSize > 1 && kFirst + 1 < kCount) {
      sort<kFirst, kSize / 2>();
      sort<kFirst + kSize / 2, kSize / 2>();
      if constexpr (kFirst + kSize / 2 < kCount) merge<kFirst, kSize, 1>();
    }
  }
};

/// kWarp keys, of which each lane of a team gives its share, in a bitonic sort. The whole warp must
/// make every call.
template <class Key, int kTeam>
class SortedAcrossLanes {
 public:
  static constexpr int kEach = kWarp / kTeam;

  template <class... Own>
  explicit SortedAcrossLanes(Own... own) : keys_{own...} {
    SortingNetwork<Key, kEach>{keys_}.run();
#pragma unroll
    for (int size = 2 * kEach; size <= kWarp; size *= 2) {
#pragma unroll
      for (int distance = size / 2; distance > 0; distance /= 2)
        exchange(2 * distance == size ? size - 1 : distance, distance);
    }
  }

  Key operator[](uint32_t place) const {
    // Comparing with i would turn into indexing, and move the keys out of their registers.
    const uint32_t chosen = 1U << place % kEach;
    Key own = 0;
#pragma unroll
    for (int i = 0; i < kEach; ++i) own = (chosen >> i & 1) != 0 ? keys_[i] : own;
    return __shfl_sync(kWholeWarp, own, place / kEach, kTeam);
  }

 private:
  /// Orders the places that differ in the bits `across`, of which `top` is the highest.
  void exchange(int across, int top) {
    Key others[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const Key other = keys_[(i ^ across) % kEach];
      others[i] = top < kEach ? other : __shfl_xor_sync(kWholeWarp, other, across / kEach);
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const bool lower = top < kEach ? (i & top) == 0 : (warp_lane() & top / kEach) == 0;
      keys_[i] = lower ? lesser(keys_[i], others[i]) : greater(keys_[i], others[i]);
    }
  }

  Key keys_[kEach];
};

template <int kThreads>
void sync_team() {
  kThreads == kWarp ? __syncwarp() : __syncthreads();
}

/// How many of the first `taken` results of merging two runs come from `a`.
template <bool kOrdered, class Entry>
int merge_path(const Entry* a, int a_count, const Entry* b, int b_count, int taken) {
  int low = greater(taken - b_count, 0);
  int high = lesser(taken, a_count);
#pragma unroll 1
  while (low < high) {
    const auto middle = static_cast<int>(static_cast<uint32_t>(low + high) / 2);
    // The keys mostly settle it, and take less of shared memory's time than whole entries.
    const Entry& from_a = a[middle];
    const Entry& from_b = b[taken - 1 - middle];
    const auto a_key = from_a.key;
    const auto b_key = from_b.key;
    if (a_key < b_key || (a_key == b_key && (kOrdered || from_a.index < from_b.index))) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// The whole team calls, after a barrier, and may read the result at once. `entries` has
/// sort_capacity() places. Between rounds a sentinel follows each run, so merging checks no bounds.
/// `kOrdered` says that the entries start in the order of their indices.
template <int kThreads, int kItems, bool kOrdered = false, class Entry>
void merge_sort(Entry* entries, int count) {
  const int thread = thread_index() % kThreads;
  const int first = thread * kItems;
  const bool active = first < count;
  Entry items[kItems]{};
  if (active) {
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      items[i] = first + i < count ? entries[first + i] : Entry::end();
    SortingNetwork<Entry, kItems>{items}.run();
  }

#pragma unroll 1
  for (int shift = 0;; ++shift) {  // a run is the items of 2^shift threads
    const int run = thread >> shift;
    const int run_length = kItems << shift;
    sync_team<kThreads>();
    if (active) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) entries[first + run + i] = items[i];
      const int end = lesser((run + 1) * run_length, count);
      if (first + kItems >= end) entries[end + run] = Entry::end();
    }
    sync_team<kThreads>();
    if (run_length >= count) return;
    if (!active) continue;

    const int start = (run & ~1) * run_length;
    const int a_count = lesser(count - start, run_length);
    const int b_count = lesser(count - start - a_count, run_length);
    const Entry* a = entries + start + (run & ~1);
    const Entry* b = a + a_count + (b_count > 0 ? 1 : 0);
    const int from_a = merge_path<kOrdered>(a, a_count, b, b_count, first - start);
    a += from_a;
    b += first - start - from_a;
    Entry next_a = *a;
    Entry next_b = *b;
#pragma unroll
    for (int i = 0; i + 1 < kItems; ++i) {
      // One load for all threads meets fewer bank conflicts than one for each run.
      const bool takes_a = next_a < next_b;
      items[i] = takes_a ? next_a : next_b;
      const Entry kept = takes_a ? next_b : next_a;
      const Entry* advanced = (takes_a ? a : b) + 1;
      b = takes_a ? b : a;
      a = advanced;
      next_a = *a;
      next_b = kept;
    }
    items[kItems - 1] = lesser(next_a, next_b);
  }
}

/// Counts the entries that come before another, which is that one's rank.
class Tally {
 public:
  /// A borrow passes through the two halves and into the count, which saves a select.
  void add_if_less(Ranked<uint32_t> a, Ranked<uint32_t> b) {
    asm("{.reg .u32 t; sub.cc.u32 t, %1, %2; subc.cc.u32 t, %3, %4; subc.u32 %0, %0, 0;}"
        : "+r"(negated_)
        : "r"(a.index), "r"(b.index), "r"(a.key), "r"(b.key));
  }
  void add_if_less(uint32_t a, uint32_t b) {
    asm("{.reg .u32 t; sub.cc.u32 t, %1, %2; subc.u32 %0, %0, 0;}"
        : "+r"(negated_)
        : "r"(a), "r"(b));
  }
  template <class Wide>
  void add_if_less(Wide a, Wide b) {
    negated_ -= a < b ? 1 : 0;
  }

  /// Counts the others of the `all` that were looked at instead.
  void invert(int all) { negated_ = -all - negated_; }

  [[nodiscard]] int count() const { return -negated_; }

 private:
  int negated_ = 0;
};

/// What an entry is compared with, as read from shared memory in whole vectors.
template <class Item, int kCount>
struct alignas(kVectorBytes) Rivals {
  Item at[kCount];

  static Rivals from(const Item* first) { return *reinterpret_cast<const Rivals*>(first); }
};

/// Sorts up to `kEach` entries a lane, in shared memory. The whole warp must call.
template <int kEach, class Entry>
void counting_sort(Entry* entries, int count) {
  Entry own[kEach];
  auto* keys = reinterpret_cast<decltype(Entry::key)*>(entries + kEach * kWarp);
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int place = warp_lane() + i * kWarp;
    own[i] = place < count ? entries[place] : Entry::end();
    keys[place] = own[i].key;
  }
  __syncwarp();
  Tally ranks[kEach];
  const auto count_before = [&]<class Item>(const Item* items, auto own_item) {
    constexpr int kStep = 4;
#pragma unroll 1
    for (int done = 0; done < count; done += kStep) {
      const auto others = Rivals<Item, kStep>::from(items + done);
#pragma unroll
      for (int i = 0; i < kStep * kEach; ++i)
        ranks[i % kEach].add_if_less(others.at[i / kEach], own_item(own[i % kEach]));
    }
  };
  // Keys alone are half the work. They are enough unless two are equal, which leaves a rank unused.
  count_before(keys, [](Entry entry) { return entry.key; });
  int sum = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) sum += warp_lane() + i * kWarp < count ? ranks[i].count() : 0;
  if (2 * __reduce_add_sync(kWholeWarp, sum) != count * (count - 1)) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      ranks[i] = {};
      entries[warp_lane() + i * kWarp] = own[i];  // the end, from `count` on
    }
    __syncwarp();
    count_before(entries, [](Entry entry) { return entry; });
  }
  __syncwarp();
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (warp_lane() + i * kWarp < count) entries[ranks[i].count()] = own[i];
  }
  __syncwarp();
}

}  // namespace serried::cuda
