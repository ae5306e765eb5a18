// A warp's way to the k smallest of some candidates. It keeps those that pass a bound, and tightens
// the bound whenever many do. When its room is full it sorts, and keeps k.
#pragma once

#include "cuda/kernels/levels.cuh"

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
  void select(const Candidates& candidates, uint32_t k, Entry bound) const {
    int held = 0;
    uint32_t done = 0;
#pragma unroll 1
    do {
#pragma unroll 1
      for (; done < candidates.count; done += kBatch) {
        Entry batch[kWarpSelectLoads];
        candidates.template read<kWarp>(done + warp_lane(), batch);
        if (k <= kWarp && candidates.count > kWarp) tighten(batch, k, bound);
        int own = 0;
#pragma unroll
        for (const Entry& entry : batch) own += bound < entry ? 0 : 1;
        const int through_own = scan_warp(own);
        const int passing = __shfl_sync(kWholeWarp, through_own, kWarp - 1);
        if (held + passing > kCapacity) break;  // the batch is read again after the sort
        Entry* next = entries + held + through_own - own;
#pragma unroll
        for (const Entry& entry : batch) {
          if (!(bound < entry)) *next++ = entry;
        }
        held += passing;
      }
      __syncwarp();
      sort(held);
      held = lesser(held, static_cast<int>(k));
      if (done < candidates.count) bound = entries[k - 1];
      __syncwarp();
    } while (done < candidates.count);
  }

 private:
  void sort(int count) const {
    if (count <= kWarp) {
      counting_sort<1>(entries, count);
    } else if (count <= 2 * kWarp) {
      counting_sort<2>(entries, count);
    } else {
      merge_sort<kWarp, kWarpSortItems>(entries, count);
    }
  }

  /// A bitonic sort of one key a lane.
  static Key sorted_across_lanes(Key key) {
#pragma unroll
    for (int size = 2; size <= kWarp; size *= 2) {
#pragma unroll
      for (int distance = size / 2; distance > 0; distance /= 2) {
        const Key other =
            __shfl_xor_sync(kWholeWarp, key, 2 * distance == size ? size - 1 : distance);
        key = (warp_lane() & distance) == 0 ? lesser(key, other) : greater(key, other);
      }
    }
    return key;
  }

  /// k lanes each have a key that is no larger than the k-th of all lanes' least keys.
  static void tighten(const Entry (&batch)[kWarpSelectLoads], uint32_t k, Entry& bound) {
    Key least = batch[0].key;
#pragma unroll
    for (const Entry& entry : batch) least = lesser(least, entry.key);
    if (static_cast<uint32_t>(__popc(__ballot_sync(kWholeWarp, least <= bound.key))) < k) return;
    Entry found = Entry::last_of(__shfl_sync(kWholeWarp, sorted_across_lanes(least), k - 1));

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
