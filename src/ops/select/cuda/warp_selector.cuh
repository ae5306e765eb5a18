// A warp's way to the k smallest of some candidates. It keeps those that pass a bound, and tightens
// the bound whenever many do. When its storage is full it sorts, and keeps k.
#pragma once

#include "ops/select/cuda/levels.cuh"
#include "ops/select/tuning.h"

namespace serried::cuda {

template <class Key>
struct WarpSelector {
  using Entry = Ranked<Key>;
  static constexpr int kCapacity = kWarp * kWarpSortItems;
  static constexpr int kBatch = kWarp * kWarpSelectLoads;
  static_assert(kWarpMostK + kBatch <= kCapacity);

  Entry* entries;
  uint32_t* parents;

  /// k is at most kWarpMostK, unless all candidates fit.
  template <class Candidates>
  uint32_t select(const Candidates& candidates, uint32_t k, Entry& bound, bool /*last*/) const {
    int held = 0;
    uint32_t done = 0;
#pragma unroll 1
    do {
      // Loads that find nothing cost as much as the others.
      if (candidates.parents == nullptr && candidates.count <= kBatch / 4) {
        done = add_batch<kWarpSelectLoads / 4>(candidates, 0, k, bound, held);
      } else if (candidates.parents == nullptr && candidates.count <= kBatch / 2) {
        done = add_batch<kWarpSelectLoads / 2>(candidates, 0, k, bound, held);
      } else {
#pragma unroll 1
        for (uint32_t added = 1; added > 0 && done < candidates.count; done += added)
          added = add_batch<kWarpSelectLoads>(candidates, done, k, bound, held);
      }
      __syncwarp();
      sort(held);
      held = lesser(held, static_cast<int>(k));
      bound = entries[k - 1];
      __syncwarp();
    } while (done < candidates.count);
    return k;
  }

 private:
  /// Gives how many candidates it took, or 0 if there is no room for those that pass.
  template <int kLoads, class Candidates>
  uint32_t add_batch(const Candidates& candidates, uint32_t done, uint32_t k, Entry& bound,
                     int& held) const {
    Entry batch[kLoads];
    candidates.template read<kWarp>(done, batch);
    if (k <= kWarp && candidates.count > kWarp) tighten(batch, k, bound);
    int own = passing(batch, bound);
    if (k <= kWarpMostK && __reduce_add_sync(kWholeWarp, own) > 2 * kWarp) {
      bisect(batch, k, bound);
      own = passing(batch, bound);
    }
    const int through_own = scan_warp(own);
    const int all = __shfl_sync(kWholeWarp, through_own, kWarp - 1);
    if (held + all > kCapacity) return 0;
    Entry* next = entries + held + through_own - own;
#pragma unroll
    for (const Entry& entry : batch) {
      if (!(bound < entry)) *next++ = entry;
    }
    meet_again();
    held += all;
    return kLoads * kWarp;
  }

  /// Halves the keys between the batch's least and the bound, until few more than k pass.
  template <int kLoads>
  static void bisect(const Entry (&batch)[kLoads], uint32_t k, Entry& bound) {
    const uint32_t few = k <= kWarp ? kWarp : 2 * kWarp;
    Key low = warp_least(least_key(batch));
    Key high = bound.key;
#pragma unroll 1
    while (low < high) {
      const Key middle = low + (high - low) / 2;
      const uint32_t count = __reduce_add_sync(kWholeWarp, passing(batch, Entry::last_of(middle)));
      if (count < k) {
        low = middle + 1;
      } else {
        high = middle;
        if (count <= few) break;
      }
    }
    bound = lesser(bound, Entry::last_of(high));
  }

  template <int kLoads>
  static Key least_key(const Entry (&batch)[kLoads]) {
    Key least = batch[0].key;
#pragma unroll
    for (const Entry& entry : batch) least = lesser(least, entry.key);
    return least;
  }

  void sort(int count) const {
    if (count <= kWarp) {
      counting_sort<1>(entries, count);
    } else if (count <= 2 * kWarp) {
      counting_sort<2>(entries, count);
    } else {
      merge_sort<kWarp, kWarpSortItems>(entries, count);
    }
  }

  /// k lanes each have a key that is no larger than the k-th of all lanes' least keys.
  template <int kLoads>
  static void tighten(const Entry (&batch)[kLoads], uint32_t k, Entry& bound) {
    const Key least = least_key(batch);
    if (static_cast<uint32_t>(__popc(__ballot_sync(kWholeWarp, least <= bound.key))) < k) return;
    Entry found = Entry::last_of(SortedAcrossLanes<Key, kWarp>{least}[k - 1]);

    // Where that key is tied, each lane's first element with it is enough.
    if (__popc(__ballot_sync(kWholeWarp, least == found.key)) > 2) {
      uint32_t first = ~0U;
#pragma unroll
      for (const Entry& entry : batch) {
        if (entry.key == least) first = lesser(first, static_cast<uint32_t>(entry.index));
      }
      found.index =
          lesser<Key>(found.index, __reduce_max_sync(kWholeWarp, least == found.key ? first : 0));
    }
    bound = lesser(bound, found);
  }
};

}  // namespace serried::cuda
