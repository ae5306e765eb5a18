// The first kernel of a quantile. A thread sorts a tiny line, and a warp bisects a longer one's
// keys.
#pragma once

#include "ops/select/cuda/by_warps.cuh"

namespace serried::cuda {

/// Calls `visit<kItems>()` with the first power of two from kItems on that is at least `needed`.
template <int kItems, int kMost, class Visit>
void with_items(int needed, Visit visit) {
  if constexpr (kItems < kMost) {
    if (needed > kItems) return with_items<2 * kItems, kMost>(needed, visit);
  }
  visit.template operator()<kItems>();
}

/// Keys in a warp's registers, which fill more than half of them unless kItems is 1. The whole warp
/// must make every call.
template <class Key, int kItems>
class HeldKeys {
 public:
  /// `load(place)` gives the element, and `rule` its key.
  template <class Load>
  HeldKeys(int count, Load load, const KeyRule& rule) {
    const int last = count - 1 - warp_lane();
    const auto absence = [&](int i) { return i < kItems / 2 ? 0 : (last - i * kWarp) >> 31; };
    decltype(load(0)) loaded[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      loaded[i] = absence(i) == 0 ? load(i * kWarp + warp_lane()) : 0;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const auto absent = static_cast<Key>(int64_t{absence(i)});
      keys_[i] = rule.key(loaded[i]) | absent;
      least_ = lesser(least_, keys_[i]);
      most_ = greater(most_, keys_[i] & ~absent);
    }
    least_ = warp_least(least_);
    most_ = warp_most(most_);
  }

  [[nodiscard]] Key most() const { return most_; }

  [[nodiscard]] uint32_t count_below(Key bound) const {
    Tally below;
#pragma unroll
    for (int i = 0; i < kItems; ++i)
      below.add_if_less(keys_[i], bound);  // NOLINT(*-loop-convert): a range would stay a loop
    return __reduce_add_sync(kWholeWarp, below.count());
  }

  [[nodiscard]] Neighbours<Key> span_from(Key bound) const {
    Key first = keys_[0] - bound;
    Key last = first;
#pragma unroll
    for (int i = 1; i < kItems; ++i) {
      first = lesser(first, keys_[i] - bound);
      last = greater(last, keys_[i] - bound);
    }
    return {warp_least(first), warp_most(last)};
  }

  [[nodiscard]] Neighbours<Key> neighbours(uint32_t place) const {
    return bisect(*this, least_, most_, place);
  }

 private:
  Key keys_[kItems];
  Key least_ = kHighest<Key>;
  Key most_ = 0;
};

/// Calls `visit` with the HeldKeys of `count` elements.
template <class Key, class Load, class Visit>
void with_held_keys(int count, Load load, const KeyRule& rule, Visit visit) {
  with_items<1, held_keys(sizeof(Key)) / kWarp>(
      ceil_div(count, kWarp), [&]<int kItems> { visit(HeldKeys<Key, kItems>(count, load, rule)); });
}

/// Each lane sorts its line of `length`, into its column of `sorted`. The whole warp must call.
template <bool kWalked, class Bits>
void sort_tiny_lines(Line<Bits> line, int length, const KeyRule& rule,
                     KeyOf<Bits> (&sorted)[kTinyLine][kBlockThreads]) {
  using Key = KeyOf<Bits>;
  const int longest = __reduce_max_sync(kWholeWarp, length);
  if (longest == 0) return;
  with_items<kTinyLine / 4, kTinyLine>(longest, [&]<int kItems> {
    const Bits absent = rule.last<Bits>();
    Key keys[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) keys[i] = i < length ? load_element<kWalked>(line, i) : absent;
#pragma unroll
    for (Key& key : keys) key = rule.key(static_cast<Bits>(key));
    SortingNetwork<Key, kItems>{keys}.run();
#pragma unroll
    for (int i = 0; i < kItems; ++i) sorted[i][thread_index()] = keys[i];
  });
}

/// Gives each lane that is `left` the neighbours in its line, and with NaNs a new `rank`.
template <bool kWalked, class Bits>
void bisect_each_line(const QuantileArguments& arguments, const Line<Bits>* lines, uint32_t left,
                      double fraction, Rank& rank, Neighbours<KeyOf<Bits>>& found) {
  const KeyRule rule = arguments.lines.selection.rule.ascending();
  for_each_left_line<kWalked>(lines, left, ~0U, [&](int lane) {
    const Line<Bits> line = lines[lane];
    const bool is_own = lane == warp_lane();
    with_held_keys<KeyOf<Bits>>(
        __shfl_sync(kWholeWarp, line.length, 0),
        [&](int place) { return load_element<kWalked>(line, place); }, rule,
        [&](const auto& keys) {
          if (keys.most() == static_cast<KeyOf<Bits>>(rule.highest)) {
            const Rank fewer = arguments.rule.rank(fraction, line.length,
                                                   line.length - keys.count_below(keys.most()));
            if (is_own) rank = fewer;
            meet_again();
          }
          const auto neighbours = keys.neighbours(__shfl_sync(kWholeWarp, rank.lower, lane));
          if (is_own) found = neighbours;
        });
  });
}

/// Each lane of a warp has a line, and works out its rank and its result.
template <class Bits, bool kWalked>
__global__ void __launch_bounds__(kBlockThreads, warp_select_blocks(sizeof(Bits)))
    quantiles_of_short_lines(const __grid_constant__ QuantileArguments arguments) {
  using Key = KeyOf<Bits>;
  __shared__ Key sorted[kTinyLine][kBlockThreads];
  __shared__ Line<Bits> lines[kBlockThreads];
  await_previous_kernel();
  const Selection& selection = arguments.lines.selection;
  const QuantileRule& rule = arguments.rule;
  const auto sorted_at = [&](uint32_t place) { return sorted[place][thread_index()]; };
  LineGroups groups(arguments.lines);
#pragma unroll 1
  while (groups.are_left()) {
    const int64_t index = groups.take();
    const uint32_t length = describe_line<false>(arguments.lines, index, lines[thread_index()]);
    const uint32_t tiny_length = length <= kTinyLine ? length : 0;
    sort_tiny_lines<kWalked>(lines[thread_index()], tiny_length, selection.rule.ascending(),
                             sorted);
    uint32_t highest = 0;
#pragma unroll 1
    while (highest < tiny_length &&
           sorted_at(tiny_length - 1 - highest) == static_cast<Key>(selection.rule.highest))
      ++highest;
    meet_again();

    const bool is_short = index >= 0 && length <= arguments.lines.class_starts[0];
    const uint32_t longer = __ballot_sync(kWholeWarp, is_short && length > kTinyLine);
#pragma unroll 1
    for (int64_t which = 0; which < rule.count; ++which) {
      const double fraction = is_short ? rule.fraction(selection, index, which) : 0;
      Rank rank = rule.rank(fraction, length, highest);
      Neighbours<Key> found{};
      if (tiny_length > 0) found = {sorted_at(rank.lower), sorted_at(rank.upper())};
      meet_again();
      bisect_each_line<kWalked>(arguments, lines + agreed_warp() * kWarp, longer, fraction, rank,
                                found);
      if (is_short) rule.write<Bits>(selection, index, which, rank, found);
      meet_again();
    }
  }
}

}  // namespace serried::cuda
