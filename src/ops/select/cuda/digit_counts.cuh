// A block's way to a rank among many numbers: it counts them by their leading digit within a range,
// and goes on in the part that holds the rank.
#pragma once

#include "ops/select/cuda/arguments.h"
#include "runtime/cuda/block.cuh"

namespace serried::cuda {

/// Divides the numbers from `low` to `high` into kSelectDigits parts, in shared memory. The whole
/// block makes every call but low() and add().
template <class Key, int kThreads>
class DigitCounts {
 public:
  DigitCounts(uint32_t* counts, Key low, Key high)
      : counts_(counts),
        low_(low),
        span_(high - low),
        shift_(greater(bit_width(span_) - kSelectDigitBits, 0)),
        least_(span_) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kEach; ++i) counts_[i * kThreads + thread_index()] = 0;
    __syncthreads();
  }

  [[nodiscard]] Key low() const { return low_; }

  /// Numbers outside the range never count. Asking for `counts` here saves a second branch.
  void add(Key number, bool counts = true) {
    const Key offset = number - low_;
    if (offset > span_ || !counts) return;
    atomicAdd(&counts_[offset >> shift_], 1U);
    least_ = lesser(least_, offset);
    most_ = greater(most_, offset);
  }

  /// For blocks that count together.
  void add_to(uint32_t* totals) const {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int digit = i * kThreads + thread_index();
      if (counts_[digit] != 0) atomicAdd(&totals[digit], counts_[digit]);
    }
  }

  /// Replaces its counts with those of all blocks, and clears these for the next pass.
  void take(uint32_t* totals) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int digit = i * kThreads + thread_index();
      counts_[digit] = totals[digit];
      totals[digit] = 0;
    }
    least_ = 0;
    most_ = span_;
  }

  /// The part that holds the k-th number, if `before` lie below the range; or else all that lies
  /// on its side of the range. A part is cut to the numbers that were seen, so close values cost
  /// one more pass and not one for each digit.
  [[nodiscard]] Range<Key> part_with(uint32_t k, uint32_t before) const {
    __shared__ Key seen[2][kThreads / kWarp];
    __shared__ Range<Key> found;
    Key least = warp_least(least_);
    Key most = warp_most(most_);
    if (warp_lane() == 0) {
      seen[0][block_warp()] = least;
      seen[1][block_warp()] = most;
    }
    __syncthreads();

    const uint32_t* counts = counts_ + thread_index() * kEach;
    uint32_t own = 0;
#pragma unroll
    for (int i = 0; i < kEach; ++i) own += counts[i];
    before += static_cast<uint32_t>(scan_block<kThreads>(own).through_own) - own;
    if (k <= before) {
      if (thread_index() == 0) found = {0, low_ - 1, 0, before};
    } else if (k > before + own) {
      if (thread_index() == kThreads - 1)
        found = {low_ + span_ + 1, kHighest<Key>, before + own, ~0U};
    } else {
      int digit = 0;
      while (before + counts[digit] < k) before += counts[digit++];
#pragma unroll 1
      for (int warp = 0; warp < kThreads / kWarp; ++warp) {
        least = lesser(least, seen[0][warp]);
        most = greater(most, seen[1][warp]);
      }
      const Key first = static_cast<Key>(thread_index() * kEach + digit) << shift_;
      const Key last = first + ((Key{1} << shift_) - 1);
      found = {low_ + greater(first, least), low_ + lesser(last, most), before,
               before + counts[digit]};
    }
    __syncthreads();
    return found;
  }

 private:
  static constexpr int kEach = kSelectDigits / kThreads;

  uint32_t* counts_;
  Key low_;
  Key span_;
  int shift_;
  Key least_;
  Key most_ = 0;
};

}  // namespace serried::cuda
