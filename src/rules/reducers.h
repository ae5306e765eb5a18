// The reducers. Each is an identity, a step, a combine and a finish over its working type T:
// float, double, int64_t or uint64_t. A new one is a struct here and an entry in AllReducers.
#pragma once

#include "rules/order_key.h"
#include "rules/scalar.h"

namespace serried {

/// What a reducer does with values, which decides its working type and its result's dtype.
enum class Arithmetic : unsigned char {
  none,      ///< compares or counts
  wrapping,  ///< adds or multiplies; integers stay integers
  real,      ///< integers become float64
};

template <class T>
struct Reducer {
  using Value = T;

  static constexpr Arithmetic kArithmetic = Arithmetic::none;
  /// Whether the result is one of the values, and so has their dtype even if they are integers.
  static constexpr bool kSelects = false;

  /// How many of a row's `length` values count.
  template <class State>
  static int64_t counted(const State& /*state*/, int64_t length) {
    return length;
  }
};

// Signed overflow is undefined, so integers add and multiply as unsigned.
template <class T>
using Wrapping = Either<kIsFloat<T>, T, uint64_t>;

template <class T>
struct Sum : Reducer<T> {
  static constexpr const char* kName = "sum";
  static constexpr Arithmetic kArithmetic = Arithmetic::wrapping;
  using State = Wrapping<T>;

  static State identity() { return 0; }
  static State step(State sum, T x, int64_t /*index*/) { return sum + static_cast<State>(x); }
  static State combine(State a, State b) { return a + b; }
  static T finish(State sum, int64_t /*count*/) { return static_cast<T>(sum); }
};

template <class T>
struct Prod : Reducer<T> {
  static constexpr const char* kName = "prod";
  static constexpr Arithmetic kArithmetic = Arithmetic::wrapping;
  using State = Wrapping<T>;

  static State identity() { return 1; }
  static State step(State prod, T x, int64_t /*index*/) { return prod * static_cast<State>(x); }
  static State combine(State a, State b) { return a * b; }
  static T finish(State prod, int64_t /*count*/) { return static_cast<T>(prod); }
};

template <class T, bool kLargest>
struct Extreme : Reducer<T> {
  static constexpr bool kSelects = true;
  using State = OrderKey<T>;

  static State identity() {
    if constexpr (kIsFloat<T>) {
      return order_key<kLargest>(kLargest ? -infinity<T>() : infinity<T>());
    } else {
      return kLargest ? kLowest<T> : kHighest<T>;
    }
  }
  static State step(State best, T x, int64_t /*index*/) {
    return combine(best, order_key<kLargest>(x));
  }
  static State combine(State a, State b) { return kLargest ? greater(a, b) : lesser(a, b); }
  static T finish(State best, int64_t /*count*/) { return from_order_key<T>(best); }
};

template <class T>
struct Min : Extreme<T, false> {
  static constexpr const char* kName = "min";
};

template <class T>
struct Max : Extreme<T, true> {
  static constexpr const char* kName = "max";
};

template <template <class> class... Reducers>
struct ReducerList {};

using AllReducers = ReducerList<Sum, Prod, Min, Max>;

}  // namespace serried
