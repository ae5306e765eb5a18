// The running sum y[i] = x[i] + decay[i] * y[i - 1]. docs/numerics.md describes its order.
#pragma once

#include "ops/scan/rules.h"

namespace serried {

/// A product of decays as three factors, none of which leaves the range.
template <class Real>
struct DecayFactor {
  Real first;
  Real others;

  static DecayFactor of(Wide<Real> product) {
    constexpr Exponent<Real> kMost = 3 * (kExponentBias<Real> - 2);
    const Exponent<Real> whole = clamped(product.exponent, -kMost, kMost);
    const Exponent<Real> third = whole / 3;
    return {product.mantissa * power_of_two<Real>(whole - 2 * third), power_of_two<Real>(third)};
  }

  [[nodiscard]] Real carry(Real y, Real sum) const {
    return multiply_add(y * first * others, others, sum);
  }
};

// A rule's Total is what a whole group of places does to the y that enters it. A group of level 0
// is a segment, one of level 1 a chunk, and so on. Both rules give the same bits.

/// Each place has its own decay.
template <class Real>
struct VaryingDecay {
  using Value = Real;
  static constexpr bool kVaries = true;

  struct Total {
    Real sum;
    Wide<Real> factor;
  };

  static Total none() { return {0, {1, 0}}; }
  static Total add(const Total& total, Real x, Real decay) {
    return {multiply_add(decay, total.sum, x), total.factor.times(decay)};
  }
  static Real carry(Real y, const Total& total, int /*level*/) {
    return DecayFactor<Real>::of(total.factor).carry(y, total.sum);
  }
  static Total join(const Total& earlier, const Total& later, int level) {
    return {carry(earlier.sum, later, level), earlier.factor * later.factor};
  }
};

/// One decay serves all places, and so one factor all groups of a level.
template <class Real>
struct SteadyDecay {
  using Value = Real;
  using Total = Real;
  static constexpr bool kVaries = false;

  Real decay;
  DecayFactor<Real> factors[kChunkLevels + 1];

  static SteadyDecay of(Real decay) {
    SteadyDecay rule{decay, {}};
    Wide<Real> product = Wide<Real>::of(decay);
    for (DecayFactor<Real>& factor : rule.factors) {
      const Wide<Real> each = product;
      product = VaryingDecay<Real>::none().factor;
      for (int i = 0; i < kScanGroup; ++i) product = product * each;
      factor = DecayFactor<Real>::of(product);
    }
    return rule;
  }

  static Total none() { return 0; }
  static Total add(Total total, Real x, Real decay) { return multiply_add(decay, total, x); }
  [[nodiscard]] Real carry(Real y, Total total, int level) const {
    return factors[level].carry(y, total);
  }
  [[nodiscard]] Total join(Total earlier, Total later, int level) const {
    return carry(earlier, later, level);
  }
};

/// Takes `y` one place further, and gives that place's result.
template <class Real>
Real advance_decayed(Real& y, Real x, Real decay, bool exclusive) {
  const Real before = y;
  y = multiply_add(decay, before, x);
  return select(exclusive, before, y);
}

}  // namespace serried
