// Keeps a running sum in range. It adds plain floats, and notes whether all was harmless. If not,
// it adds again in the same order, as if the exponent had no upper bound.
#pragma once

#include "ops/scan/rules.h"

namespace serried {

/// Whether a scan of such elements can overflow on the way to a result that fits.
template <class Reducer, class In = typename Reducer::Value>
constexpr bool kMayOverflow =
    (kSame<Reducer, Sum<float>> && (kSame<In, float> || kSame<In, BFloat16>)) ||
    (kSame<Reducer, Sum<double>> && kSame<In, double>);

/// Adding 2^12 sums below this to any finite float leaves it finite.
template <class Real>
constexpr Real kHarmlessBound = kSame<Real, float> ? 0x1p90 : 0x1p957;

/// Plain floats have not overflowed if this holds for each segment's total, and for each carry
/// from other chunks.
template <bool kChecks, class State>
bool is_harmless(State state) {
  if constexpr (kChecks) return magnitude(state) < kHarmlessBound<State>;
  return true;
}

/// The levels, from the lowest, on which something may come before a chunk.
inline int levels_before(uint64_t chunk) { return ceil_div(bit_width(chunk), kScanGroupBits); }

template <class Real>
struct UnboundedSum : Reducer<Real> {
  /// The sum is `plain` if that is finite, and else so many large units. What then underflows in
  /// that unit is too small to change a rounding.
  struct State {
    Real plain;
    Real units;
  };

  static bool is_finite(Real x) { return magnitude(x) < infinity<Real>(); }
  static State of(Real x) { return {x, x * (1 / kUnit)}; }

  static State identity() { return {0, 0}; }
  static State step(State sum, Real x, int64_t /*index*/) { return combine(sum, of(x)); }
  static State combine(State a, State b) {
    const Real plain = a.plain + b.plain;
    const Real units = a.units + b.units;
    return is_finite(plain) ? of(plain) : State{units * kUnit, units};
  }

  /// From a running sum in a segment, the segments before that, and the chunk's carries.
  static Real result(State running, State segments, const State* carries, int levels) {
    running = combine(segments, running);
    SERRIED_NO_UNROLL
    for (int level = 0; level < levels; ++level) running = combine(carries[level], running);
    return running.plain;
  }

 private:
  static constexpr Real kUnit = 0x1p48;
};

}  // namespace serried
