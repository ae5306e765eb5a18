// Keeps sums of values, and of their squares, in range. A chunk is folded as it is, which costs
// nothing. Only if its state then proves unsound is it folded again, in a larger or smaller unit.
// That is a power of two, and so changes no rounding.
#pragma once

#include "scalar/wide.h"

namespace serried {

template <class Real>
bool is_negative_zero(Real x) {
  return bit_cast<Exponent<Real>>(x) == kLowest<Exponent<Real>>;
}

/// A reducer with a `kDegree` of 1 or 2 has a `gauge`, the part of its state that leaves the range
/// first, and can give its state `scaled` by a factor. One of degree 2 also knows whether its terms
/// `are_all_zero`, as squares that underflow only seem to be.
///
/// The results of chunks are joined in every unit side by side, which takes no branch.
template <class Inner>
struct Rescaled : Inner {
  using Value = typename Inner::Value;
  using Plain = typename Inner::State;
  static constexpr bool kSquares = Inner::kDegree == 2;
  /// Unit 0 is 1, unit 1 is large, and unit 2 is small.
  static constexpr int kUnits = kSquares ? 3 : 2;

  struct State {
    Plain in[kUnits];
  };

  static bool is_sound(const Plain& plain) {
    const bool small = is_too_small(plain);
    return !is_too_large(plain) & !small;
  }

  static State of_sound(const Plain& plain) {
    return each(
        [&](int unit) { return unit == 0 ? plain : Inner::scaled(plain, 1 / size_of(unit)); });
  }

  /// `fold(factor)` gives the plain state of a chunk whose values are multiplied by the factor.
  template <class Fold>
  static State of(Fold fold) {
    Plain plain = Inner::identity();
    int own = 0;
    SERRIED_NO_UNROLL
    for (int turn = 0; turn < 2; ++turn) {
      plain = fold(own == 0 ? 1 : size_of(3 - own));
      if (turn == 1 || is_sound(plain)) break;
      own = is_too_large(plain) ? 1 : 2;
    }
    // In two steps, since the ratio of two units may be out of range.
    const State others = of_sound(Inner::scaled(plain, size_of(own)));
    return each([&](int unit) { return unit == own ? plain : others.in[unit]; });
  }

  static State identity() {
    return each([](int) { return Inner::identity(); });
  }
  [[nodiscard]] State combine(const State& a, const State& b) const {
    return each([&](int unit) { return Inner::combine(a.in[unit], b.in[unit]); });
  }
  static int64_t counted(const State& state, int64_t length) {
    return Inner::counted(state.in[0], length);
  }
  [[nodiscard]] Value finish(const State& state, int64_t count) const {
    const bool large = is_too_large(state.in[0]);
    const bool small = is_too_small(state.in[0]);
    const Value size = size_of(large ? 1 : small ? 2 : 0);
    const Plain best = large ? state.in[1] : small ? state.in[kUnits - 1] : state.in[0];
    const Value result = Inner::finish(best, count) * size;
    return Inner::kGivesSquare ? result * size : result;
  }

 private:
  static constexpr bool kIsSingle = kSame<Value, float>;

  static constexpr Value size_of(int unit) {
    constexpr Value kLarge = !kSquares ? 0x1p48 : kIsSingle ? 0x1p90 : 0x1p600;
    return unit == 0 ? 1 : unit == 1 ? kLarge : 1 / kLarge;
  }

  template <class Make>
  static State each(Make make) {
    State state;  // NOLINT(*-member-init)
    SERRIED_UNROLL
    for (int unit = 0; unit < kUnits; ++unit) state.in[unit] = make(unit);
    return state;
  }

  // The bounds on squares leave room to divide by a count, or by a little more than a correction.
  static bool is_too_large(const Plain& plain) {
    constexpr Value kMostSquares = kIsSingle ? 0x1p110 : 0x1p1000;
    return !(magnitude(Inner::gauge(plain)) < (kSquares ? kMostSquares : infinity<Value>()));
  }
  static bool is_too_small(const Plain& plain) {
    if constexpr (kSquares) {
      constexpr Value kLeastSquares = kIsSingle ? 0x1p-80 : 0x1p-900;
      const bool is_exact = Inner::are_all_zero(plain);
      return (Inner::gauge(plain) < kLeastSquares) & !is_exact;
    }
    return false;
  }
};

template <class Reducer>
constexpr bool kRescales = Reducer::kDegree > 0;

/// The reducer that joins the results of chunks.
template <class Reducer>
using InRange = Either<kRescales<Reducer>, Rescaled<Reducer>, Reducer>;

template <class Reducer>
bool is_sound(const typename Reducer::State& state) {
  if constexpr (kRescales<Reducer>) return Rescaled<Reducer>::is_sound(state);
  return true;
}

/// For a state that is sound, or that will be replaced.
template <class Reducer>
typename InRange<Reducer>::State as_in_range(const typename Reducer::State& state) {
  if constexpr (kRescales<Reducer>) {
    return Rescaled<Reducer>::of_sound(state);
  } else {
    return state;
  }
}

}  // namespace serried
