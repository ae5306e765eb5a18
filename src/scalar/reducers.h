// The reducers. Each is an identity, a step, a combine and a finish over its working type T:
// float, double, int64_t or uint64_t. A new one is a struct, and an entry in all_reducers.h.
#pragma once

#include "scalar/fields.h"
#include "scalar/order_key.h"
#include "scalar/scalar.h"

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

/// An `Index` of 32 bits gives the same results sooner, where no row is too long for it.
template <class T, bool kLargest, class Index = int64_t>
struct ArgExtreme : Reducer<T> {
  struct State {
    T value;
    Index index;  ///< -1 while there is none.
  };

  static State identity() {
    return {Extreme<T, kLargest>::finish(Extreme<T, kLargest>::identity(), 0), -1};
  }
  static State step(State best, T x, int64_t index) {
    return select(beats(x, best.value) | (best.index < 0), State{x, static_cast<Index>(index)},
                  best);
  }
  static State combine(State a, State b) {
    using Unsigned = Either<sizeof(Index) == 8, uint64_t, uint32_t>;  // so that -1 comes last
    const bool earlier = static_cast<Unsigned>(b.index) < static_cast<Unsigned>(a.index);
    const bool ahead = beats(b.value, a.value);
    const bool level = !beats(a.value, b.value);
    return select(ahead || (earlier && level), b, a);
  }
  static int64_t finish(State best, int64_t /*count*/) { return best.index; }

 private:
  /// A NaN beats every number, and ties with another NaN.
  static bool beats(T a, T b) { return !(kLargest ? a <= b : a >= b) & !is_nan(b); }
};

template <class T>
struct ArgMin : ArgExtreme<T, false> {
  static constexpr const char* kName = "argmin";
};

template <class T>
struct ArgMax : ArgExtreme<T, true> {
  static constexpr const char* kName = "argmax";
};

template <class T>
struct CountNonzero : Reducer<T> {
  static constexpr const char* kName = "count_nonzero";
  using State = int64_t;

  static State identity() { return 0; }
  static State step(State count, T x, int64_t /*index*/) { return count + (x != 0 ? 1 : 0); }
  static State combine(State a, State b) { return a + b; }
  static int64_t finish(State nonzero, int64_t /*count*/) { return nonzero; }
};

/// Whether some value is nonzero or, with `kInverted`, whether none is zero.
template <class T, bool kInverted>
struct Witness : Reducer<T> {
  using State = uint32_t;

  static State identity() { return 0; }
  static State step(State seen, T x, int64_t /*index*/) {
    return seen | ((x != 0) != kInverted ? 1 : 0);
  }
  static State combine(State a, State b) { return a | b; }
  static Bool finish(State seen, int64_t /*count*/) {
    return {static_cast<uint8_t>((seen != 0) != kInverted)};
  }
};

template <class T>
struct Any : Witness<T, false> {
  static constexpr const char* kName = "any";
};

template <class T>
struct All : Witness<T, true> {
  static constexpr const char* kName = "all";
};

/// A reducer that passes over NaNs. They keep their places, and so the others keep their lanes.
template <class Inner>
struct SkipNan : Inner {
  struct State {
    typename Inner::State inner;
    int64_t count;
  };

  static State identity() { return {Inner::identity(), 0}; }
  [[nodiscard]] State step(State state, typename Inner::Value x, int64_t index) const {
    const bool skip = is_nan(x);
    return {select(skip, state.inner, Inner::step(state.inner, x, index)),
            state.count + (skip ? 0 : 1)};
  }
  static State combine(State a, State b) {
    return {Inner::combine(a.inner, b.inner), a.count + b.count};
  }
  static int64_t counted(const State& state, int64_t /*length*/) { return state.count; }
  [[nodiscard]] auto finish(State state, int64_t count) const {
    return Inner::finish(state.inner, count);
  }
};

}  // namespace serried
