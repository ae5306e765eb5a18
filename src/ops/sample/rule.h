// A row's masses, what it keeps, and its draw. Masses are integers, so their sums do not depend on
// the order, and every way to work them out gives the same token.
#pragma once

#include "scalar/elementary.h"
#include "scalar/sort_key.h"

namespace serried::sampling {

/// The first in a row's order has the least key: a NaN, or else the largest value.
template <class Real>
constexpr KeyRule key_rule() {
  return KeyRule::of(kDTypeOf<Real>, true);
}

template <class Real>
KeyOf<Real> key_of(Real x) {
  constexpr KeyRule kRule = key_rule<Real>();
  return kRule.key(bit_cast<KeyOf<Real>>(x));
}

template <class Real>
Real value_of(KeyOf<Real> key) {
  constexpr KeyRule kRule = key_rule<Real>();
  return bit_cast<Real>(kRule.bits<KeyOf<Real>>(key));
}

/// Rounds a number from 0 to 2^52, with ties to even.
template <class Real>
uint64_t nearest_count(Real x) {
#ifdef __CUDACC_RTC__
  return kSame<Real, float> ? __float2ull_rn(x) : __double2ull_rn(x);
#else
  // Most vector units cannot convert to 64-bit integers, but adding 2^52 leaves one in the
  // mantissa.
  return bit_cast<uint64_t>(x + 0x1p52) - bit_cast<uint64_t>(0x1p52);
#endif
}

/// `total` is the mass of all that is kept, over the peak's.
template <class Real>
Real logprob_at(Real gap, Real total) {
  // In this order a zero is +0.0, whatever the signs of zeros in the row.
  return (0 - logarithm(total)) + gap;
}

template <class Real>
struct Rule {
  Real peak;       ///< The row's first value in its order.
  Real coldness;   ///< One over the temperature.
  Real unit;       ///< The peak's mass, a power of two.
  Real least_gap;  ///< That passes min_p.
  uint32_t top_k;  ///< 0 if it keeps all.
  double share;    ///< Of the mass, that top_p keeps.
  uint64_t random;

  /// All but the peak. docs/operators.md says what a bad option acts as.
  static Rule of(uint32_t length, Real temperature, int64_t top_k, Real top_p, Real min_p,
                 uint64_t random) {
    constexpr bool kIsNarrow = kSame<Real, float>;
    // More than top_p's rounding error, so that 0.3 of ten equal masses is three.
    constexpr double kShrink = 1 - (kIsNarrow ? 0x1p-23 : 0x1p-51);
    const bool is_greedy = !(temperature > 0);
    const int unit_bits = lesser(63 - bit_width(length), kIsNarrow ? 40 : 52);
    if (is_greedy) top_k = 1;
    return {0,
            is_greedy ? 1 : clamped(1 / temperature, 1 / kLargestFloat<Real>, kLargestFloat<Real>),
            static_cast<Real>(int64_t{1} << unit_bits),
            min_p > 0 ? logarithm(lesser(min_p, Real{1})) : -infinity<Real>(),
            top_k > 0 && top_k < length ? static_cast<uint32_t>(top_k) : 0,
            top_p < 1 ? greater(top_p, Real{0}) * kShrink : 1,
            random};
  }

  [[nodiscard]] bool can_draw() const { return magnitude(peak) <= kLargestFloat<Real>; }
  [[nodiscard]] bool has_top_p() const { return share < 1; }

  [[nodiscard]] Real gap(Real x) const { return (x - peak) * coldness; }
  [[nodiscard]] uint64_t mass_at(Real gap) const {
    return nearest_count(weight_under_peak(gap) * unit);
  }
  [[nodiscard]] uint64_t mass(Real x) const { return mass_at(gap(x)); }
  [[nodiscard]] uint64_t mass_if(bool counts, Real x) const {
    return mass_at(select(counts, gap(x), -infinity<Real>()));
  }
  [[nodiscard]] bool passes_min_p(Real x) const { return gap(x) >= least_gap; }

  /// No value below this has a mass.
  [[nodiscard]] Real floor() const { return greater(peak - 40 / coldness, -kLargestFloat<Real>); }

  /// The mass that top_p has to reach.
  [[nodiscard]] uint64_t needed(uint64_t total) const {
    if (!has_top_p()) return total;
    const double exact = static_cast<double>(total) * share;
    const auto whole = static_cast<uint64_t>(exact);
    return clamped(whole + (static_cast<double>(whole) < exact ? 1 : 0), uint64_t{1}, total);
  }

  /// The running mass that the token reaches.
  [[nodiscard]] uint64_t drawn(uint64_t total) const { return high_product(random, total) + 1; }

  [[nodiscard]] Real in_units(uint64_t total) const { return static_cast<Real>(total) / unit; }
  [[nodiscard]] Real logprob(Real x, uint64_t total) const {
    return logprob_at(gap(x), in_units(total));
  }
};

// The functions below take the `items` of a row, or as many of its first as they may keep. Each
// back end has its own ways to answer three questions about them, where a `target` is from 1 to the
// sum:
//   sum(weight)                   The sum of `weight(value)`.
//   reach(floor, weight, target)  Going down from the largest, the value at which that sum reaches
//                                 `target`. It is known to be no less than `floor`.
//   locate(weight, target_of)     Going by index, the item at which the sum of `weight(value,
//                                 index)` reaches `target_of(the whole sum)`.

template <class Value>
struct Reached {
  Value value;
  uint64_t before;  ///< The weight of all that comes earlier.
  uint64_t own;     ///< At least that of all items with this value.
};

struct Located {
  uint32_t index;
  uint64_t total;
};

/// Where a run of the row's order ends: after so many of the items with this value.
template <class Real>
struct Cutoff {
  Real value = -infinity<Real>();
  uint64_t ties = 0;
  bool may_split_ties = false;
};

/// The shortest run whose weight reaches `target`.
template <class Items, class Real, class Weight>
Cutoff<Real> cut_off(const Items& items, Real floor, Weight weight, uint64_t target) {
  const Reached<Real> reached = items.reach(floor, weight, target);
  const uint64_t each = greater(weight(reached.value), uint64_t{1});
  const uint64_t ties = reached.own == each ? 1 : ceil_div(target - reached.before, each);
  return {reached.value, ties, ties * each < reached.own};
}

/// The last item that top_k and top_p keep.
template <class Real>
struct LastKept {
  Real value = -infinity<Real>();
  uint32_t index = kHighest<uint32_t>;

  /// The item's mass, or 0 if any option drops it.
  [[nodiscard]] uint64_t mass(const Rule<Real>& rule, Real x, uint32_t at) const {
    const bool is_within = (x > value) | ((x == value) & (at <= index));
    return rule.mass_if(is_within & rule.passes_min_p(x), x);
  }
};

template <class Items, class Real>
LastKept<Real> last_before(const Items& items, const Cutoff<Real>& cutoff) {
  if (!cutoff.may_split_ties) return {cutoff.value};
  const auto is_tied = [value = cutoff.value](Real x, uint32_t) { return uint64_t{x == value}; };
  return {cutoff.value, items.locate(is_tied, [&](uint64_t) { return cutoff.ties; }).index};
}

/// Gives the token, and the mass of all that is kept.
template <class Items, class Real>
Located draw(const Items& items, const Rule<Real> rule) {
  Cutoff<Real> cutoff;
  if (rule.top_k > 0)
    cutoff = cut_off(items, cutoff.value, [](Real) { return uint64_t{1}; }, rule.top_k);
  if (rule.has_top_p()) {
    const Real floor = cutoff.value;
    const uint64_t above = items.sum([=](Real x) { return rule.mass_if(x > floor, x); });
    const uint64_t needed = rule.needed(above + cutoff.ties * rule.mass(floor));
    cutoff = cut_off(items, floor, [=](Real x) { return rule.mass(x); }, needed);
  }
  const LastKept<Real> last = last_before(items, cutoff);
  return items.locate([=](Real x, uint32_t at) { return last.mass(rule, x, at); },
                      [&](uint64_t total) { return rule.drawn(total); });
}

/// The first place from `first` on, or else `last`, at which the sum of `weight(place)` reaches
/// `target`.
template <class Weight>
Reached<uint32_t> walk_to(uint32_t first, uint32_t last, Weight weight, uint64_t target) {
  Reached<uint32_t> at{first, 0, weight(first)};
  while (at.before + at.own < target && at.value < last) {
    at.before += at.own;
    at.own = weight(++at.value);
  }
  return at;
}

}  // namespace serried::sampling
