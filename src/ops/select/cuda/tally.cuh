// Sorting a few entries by counting: the rank of each is the number of those that come before it.
#pragma once

#include "runtime/cuda/warp.cuh"
#include "scalar/sort_key.h"

namespace serried::cuda {

/// Counts the entries that come before another.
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
  // Keys alone are half the work. They will do unless two are equal, which leaves a rank unused.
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
