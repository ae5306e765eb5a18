// Cheaper steps that give a reducer's own bits for the usual values, and show it when they have
// not. The CPU's loops try them first.
#pragma once

#include <limits>

#include "scalar/reducers.h"

namespace serried::cpu {

/// A shortcut takes the steps of a lane. It has these besides a reducer's `State` and `step`:
///   kNeutral  A value whose step changes nothing.
///   first     The state after one step.
///   widened   The reducer's own state.
///   Joiner    Combines up to kLanes of those, and `settled` makes the result fit for any use.
///   holds     Whether a widened or joined state is right.
template <class Reducer>
struct Shortcut;

template <class Reducer>
concept HasShortcut = requires { Shortcut<Reducer>::kNeutral; };

/// A product of plain floats rounds as a Wide one does while all on its way is normal.
template <class T>
  requires kIsFloat<T>
struct Shortcut<Prod<T>> : Reducer<T> {
  static constexpr T kNeutral = 1;

  struct State {
    T product;
    T least;  ///< The least magnitude on the way, or -1 after a zero, which undoes an underflow.
  };

  /// Lanes are too few for a mantissa to overflow, so it is left to grow.
  struct Joiner {
    static Wide<T> combine(Wide<T> a, Wide<T> b) { return a.times(b); }
  };

  static State first(T x) { return step({1, 1}, x, 0); }
  static State step(State state, T x, int64_t /*index*/) {
    const T product = state.product * x;
    return {product, lesser(select(x == 0, T{-1}, magnitude(product)), state.least)};
  }
  static Wide<T> widened(State state) {
    const bool is_exact = magnitude(state.least) > std::numeric_limits<T>::min();
    return Wide<T>::of(select(is_exact, state.product, not_a_number<T>()));
  }
  static Wide<T> settled(Wide<T> joined) { return Wide<T>::of(joined.mantissa, joined.exponent); }
  static bool holds(Wide<T> product) { return magnitude(product.mantissa) < infinity<T>(); }
};

/// The peak passes over NaNs, which then show in the sum alone.
template <class T>
struct Shortcut<LogSumExp<T>> : Reducer<T> {
  static constexpr T kNeutral = -std::numeric_limits<T>::infinity();
  using State = Mass<T>;
  using Joiner = LogSumExp<T>;

  static State first(T x) {
    return {greater(State::none().peak, x),
            select(is_nan(x), x, select(x == kNeutral, T{0}, T{1}))};
  }
  static State step(State state, T x, int64_t /*index*/) {
    return {greater(state.peak, x), Joiner::step(state, x, 0).sum};
  }
  static State widened(State state) { return state; }
  static State settled(State joined) { return joined; }
  static bool holds(State state) { return !is_nan(state.sum); }
};

}  // namespace serried::cpu
