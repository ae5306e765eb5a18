// The reducers. Each is an identity, a step, a combine and a finish over its working type T: float,
// double, int64_t or uint64_t. A new one is a struct, and an entry in AllReducers.
#pragma once

#include "scalar/elementary.h"
#include "scalar/rescaled.h"

namespace serried {

/// An integer that compares as the value it stands for.
template <class T>
using OrderKey = Either<kSame<T, float>, int32_t, Either<kSame<T, double>, int64_t, T>>;

/// Negative floats count away from zero; this makes them count up. It is its own inverse.
template <class Key>
Key mirror_negatives(Key bits) {
  return bits ^ ((bits >> (8 * sizeof(Key) - 1)) & kHighest<Key>);
}

/// Ranks -0.0 below +0.0, and every NaN above +inf or below -inf.
template <bool kNanHighest, class T>
OrderKey<T> order_key(T x) {
  using Key = OrderKey<T>;
  if constexpr (kIsFloat<T>) {
    const Key key = mirror_negatives(bit_cast<Key>(x));
    return is_nan(x) ? (kNanHighest ? kHighest<Key> : kLowest<Key>) : key;
  } else {
    return x;
  }
}

template <class T>
T from_order_key(OrderKey<T> key) {
  if constexpr (kIsFloat<T>) {
    return bit_cast<T>(mirror_negatives(key));
  } else {
    return key;
  }
}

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
  /// The highest power of the values that it adds up, if that can leave the range although the
  /// result does not. See Rescaled.
  static constexpr int kDegree = 0;
  static constexpr bool kGivesSquare = false;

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
  static constexpr int kDegree = kIsFloat<T> ? 1 : 0;
  using State = Wrapping<T>;

  static State identity() { return 0; }
  static State step(State sum, T x, int64_t /*index*/) { return sum + static_cast<State>(x); }
  static State combine(State a, State b) { return a + b; }
  static T finish(State sum, int64_t /*count*/) { return static_cast<T>(sum); }

  static State gauge(State sum) { return sum; }
  static State scaled(State sum, State factor) { return sum * factor; }
};

template <class T>
struct Prod : Reducer<T> {
  static constexpr const char* kName = "prod";
  static constexpr Arithmetic kArithmetic = Arithmetic::wrapping;
  using State = uint64_t;

  static State identity() { return 1; }
  static State step(State prod, T x, int64_t /*index*/) { return prod * static_cast<State>(x); }
  static State combine(State a, State b) { return a * b; }
  static T finish(State prod, int64_t /*count*/) { return static_cast<T>(prod); }
};

template <class T>
  requires kIsFloat<T>
struct Prod<T> : Reducer<T> {
  static constexpr const char* kName = "prod";
  static constexpr Arithmetic kArithmetic = Arithmetic::wrapping;
  using State = Wide<T>;

  static State identity() { return {1, 0}; }
  static State step(State prod, T x, int64_t /*index*/) { return prod.times(x); }
  static State combine(State a, State b) { return a * b; }
  static T finish(State prod, int64_t /*count*/) { return prod.rounded(); }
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

#ifdef __CUDACC_RTC__
/// A GPU has one instruction for that order.
template <bool kLargest>
struct Extreme<float, kLargest> : Reducer<float> {
  static constexpr bool kSelects = true;
  using State = float;

  static State identity() { return kLargest ? -infinity<float>() : infinity<float>(); }
  static State step(State best, float x, int64_t /*index*/) { return combine(best, x); }
  static State combine(State a, State b) {
    if constexpr (kLargest) {
      return greater_or_nan(a, b);
    } else {
      asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    }
  }
  static float finish(State best, int64_t /*count*/) { return best; }
};
#endif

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
  [[nodiscard]] State combine(State a, State b) const {
    return {Inner::combine(a.inner, b.inner), a.count + b.count};
  }
  static int64_t counted(const State& state, int64_t /*length*/) { return state.count; }
  [[nodiscard]] auto finish(State state, int64_t count) const {
    return Inner::finish(state.inner, count);
  }

  static auto gauge(const State& state) { return Inner::gauge(state.inner); }
  static bool are_all_zero(const State& state) { return Inner::are_all_zero(state.inner); }
  static State scaled(const State& state, typename Inner::Value factor) {
    return {Inner::scaled(state.inner, factor), state.count};
  }
};

/// The base of those that work in floating point whatever their input: moments, norms, logsumexp.
template <class Base>
struct Real : Base {
  static constexpr Arithmetic kArithmetic = Arithmetic::real;
  static constexpr bool kSelects = false;
};

template <class T>
struct Mean : Real<Sum<T>> {
  static constexpr const char* kName = "mean";

  static T finish(T sum, int64_t count) { return sum / static_cast<T>(count); }
};

/// Sums differences from a pivot among the values, so that a large mean does not cancel the
/// variance. A lane's pivot is its first value. Joining two states moves the pivot close to their
/// mean.
template <class T>
struct Var : Real<Reducer<T>> {
  static constexpr const char* kName = "var";
  static constexpr int kDegree = 2;
  static constexpr bool kGivesSquare = true;
  T parameter = 0;  ///< The correction.

  struct State {
    T count;
    T pivot;
    T sum;
    T squares;
  };

  // Differences are subtracted, so that the sum stays -0 as long as they are all zero.
  static State identity() { return {0, 0, -T{0}, 0}; }
  static State step(State state, T x, int64_t /*index*/) {
    const T pivot = select(state.count == 0, x, state.pivot);
    const T lack = pivot - x;
    return {state.count + 1, pivot, state.sum - lack, state.squares + lack * lack};
  }
  static State combine(State a, State b) {
    // An empty state borrows the other's pivot, and then adds nothing.
    a.pivot = select(a.count == 0, b.pivot, a.pivot);
    b.pivot = select(b.count == 0, a.pivot, b.pivot);
    const T count = a.count + b.count;
    const T pivot =
        a.pivot + (a.sum + b.sum + b.count * (b.pivot - a.pivot)) * rough_reciprocal(count);
    a = moved(a, pivot);
    b = moved(b, pivot);
    return {count, pivot, a.sum + b.sum, a.squares + b.squares};
  }
  [[nodiscard]] T finish(State state, int64_t count) const {
    const auto n = static_cast<T>(count);
    const T spread = state.squares - state.sum * (state.sum / n);
    const T variance = greater(spread, T{0}) / (n - parameter);
    return count > 0 && n > parameter ? variance : not_a_number<T>();
  }

  static T gauge(const State& state) { return state.squares; }
  static bool are_all_zero(const State& state) { return is_negative_zero(state.sum); }
  static State scaled(const State& state, T factor) {
    const T sum = select(are_all_zero(state), state.sum, state.sum * factor + 0);
    return {state.count, state.pivot * factor, sum, state.squares * factor * factor};
  }

 private:
  /// Exact for powers of two and else up to an eighth too large, which is near enough for a pivot.
  /// It is finite for 0.
  static T rough_reciprocal(T n) {
    return bit_cast<T>(2 * bit_cast<OrderKey<T>>(T{1}) - bit_cast<OrderKey<T>>(n));
  }

  static State moved(State state, T pivot) {
    const T shift = pivot - state.pivot;
    const T sum = state.sum - state.count * shift;
    return {state.count, pivot, sum, state.squares - shift * (state.sum + sum)};
  }
};

template <class T>
struct Std : Var<T> {
  static constexpr const char* kName = "std";
  static constexpr bool kGivesSquare = false;

  [[nodiscard]] T finish(typename Var<T>::State state, int64_t count) const {
    return square_root(Var<T>::finish(state, count));
  }
};

/// The largest of some values, and the sum of what each weighs beside that.
template <class T>
struct Mass {
  T peak;
  T sum;

  /// For exponentials. The peak is finite, so that -inf weighs 0 and not NaN.
  static constexpr Mass none() { return {-kLargestFloat<T>, 0}; }

  /// `ratio` is what the lower peak weighs beside the higher.
  [[nodiscard]] Mass joined(Mass other, T ratio) const {
    const bool rises = other.peak > peak;
    return {greater_or_nan(peak, other.peak), select(rises, multiply_add(sum, ratio, other.sum),
                                                     multiply_add(other.sum, ratio, sum))};
  }
};

template <class T>
struct LogSumExp : Real<Reducer<T>> {
  static constexpr const char* kName = "logsumexp";
  using State = Mass<T>;

  static State identity() { return State::none(); }
  static T neutral() { return -infinity<T>(); }
  /// The step from the identity.
  static State start(T x) {
    return {greater_or_nan(identity().peak, x), select(x == neutral(), T{0}, T{1})};
  }
  static State step(State state, T x, int64_t /*index*/) { return combine(state, {x, 1}); }
  static State combine(State a, State b) {
    return a.joined(b, weight_under_peak(-magnitude(a.peak - b.peak)));
  }
  /// Where the peak is not finite, the sum may be NaN. Its logarithm is finite even then.
  static T finish(State state, int64_t /*count*/) {
    return select(state.sum == 0, -infinity<T>(), state.peak + normal_logarithm(state.sum));
  }
};

// "norm" stands for one of these, by its `ord`.

template <class T>
struct Norm0 : Real<CountNonzero<T>> {
  static constexpr const char* kName = "norm 0";

  static T finish(int64_t nonzero, int64_t /*count*/) { return static_cast<T>(nonzero); }
};

template <class T>
struct Norm1 : Real<Sum<T>> {
  static constexpr const char* kName = "norm 1";
  static constexpr int kDegree = 0;

  static T step(T sum, T x, int64_t /*index*/) { return sum + magnitude(x); }
};

template <class T>
struct Norm2 : Real<Sum<T>> {
  static constexpr const char* kName = "norm 2";
  static constexpr int kDegree = 2;

  // The sum stays -0 as long as all values are zero.
  static T identity() { return -T{0}; }
  static T step(T sum, T x, int64_t /*index*/) { return select(x == 0, sum, sum + x * x); }
  static T finish(T sum, int64_t /*count*/) { return square_root(magnitude(sum)); }

  static bool are_all_zero(T sum) { return is_negative_zero(sum); }
  static T scaled(T sum, T factor) { return sum * factor * factor; }
};

template <class T>
struct NormP : Real<Reducer<T>> {
  static constexpr const char* kName = "norm p";
  T parameter = 1;
  using State = Mass<T>;

  static State identity() { return {0, 0}; }
  [[nodiscard]] State step(State state, T x, int64_t /*index*/) const {
    return combine(state, {magnitude(x), 1});
  }
  [[nodiscard]] State combine(State a, State b) const {
    const bool rises = b.peak > a.peak;
    return a.joined(b,
                    power(select(rises, a.peak, b.peak), parameter, select(rises, b.peak, a.peak)));
  }
  [[nodiscard]] T finish(State state, int64_t /*count*/) const {
    return Wide<T>::of(state.peak)
        .times(wide_exponential(logarithm(state.sum) / parameter))
        .rounded();
  }
};

template <class T, bool kLargest>
struct ExtremeNorm : Real<Extreme<T, kLargest>> {
  using Base = Extreme<T, kLargest>;
  using State = typename Base::State;

  static State step(State best, T x, int64_t index) {
    return Base::step(best, magnitude(x), index);
  }
  static T finish(State best, int64_t count) { return count > 0 ? Base::finish(best, count) : 0; }
};

template <class T>
struct NormMax : ExtremeNorm<T, true> {
  static constexpr const char* kName = "norm inf";
};

template <class T>
struct NormMin : ExtremeNorm<T, false> {
  static constexpr const char* kName = "norm -inf";
};

template <template <class> class... Reducers>
struct ReducerList {};

/// An entry here makes a reducer's kName work on both back ends.
using AllReducers = ReducerList<Sum, Prod, Min, Max, ArgMin, ArgMax, CountNonzero, Any, All, Mean,
                                Var, Std, LogSumExp, Norm0, Norm1, Norm2, NormP, NormMax, NormMin>;

}  // namespace serried
