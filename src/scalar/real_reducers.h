// The reducers that work in floating point whatever their input: moments, norms and logsumexp.
#pragma once

#include "scalar/reducers.h"

namespace serried {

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
  T parameter = 0;  ///< The correction.

  struct State {
    T count;
    T pivot;
    T sum;
    T squares;
  };

  static State identity() { return {0, 0, 0, 0}; }
  static State step(State state, T x, int64_t /*index*/) {
    const T pivot = select(state.count == 0, x, state.pivot);
    const T difference = x - pivot;
    return {state.count + 1, pivot, state.sum + difference,
            state.squares + difference * difference};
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
    // Squares that overflowed give inf - inf, although the values were finite.
    const bool overflowed = is_nan(spread) && magnitude(state.sum) < infinity<T>();
    const T variance = overflowed ? infinity<T>() : greater(spread, T{0}) / (n - parameter);
    return count > 0 && n > parameter ? variance : not_a_number<T>();
  }

 private:
  /// Exact for powers of two and else up to an eighth too large, which is near enough for a pivot.
  /// It is finite for 0.
  static T rough_reciprocal(T n) {
    return bit_cast<T>(2 * bit_cast<OrderKey<T>>(T{1}) - bit_cast<OrderKey<T>>(n));
  }

  static State moved(State state, T pivot) {
    const T shift = state.pivot - pivot;
    const T sum = state.sum + state.count * shift;
    return {state.count, pivot, sum, state.squares + shift * (state.sum + sum)};
  }
};

template <class T>
struct Std : Var<T> {
  static constexpr const char* kName = "std";

  [[nodiscard]] T finish(typename Var<T>::State state, int64_t count) const {
    return square_root(Var<T>::finish(state, count));
  }
};

/// The sum of exp(x - peak), rescaled whenever the peak rises, so that nothing overflows.
template <class T>
struct LogSumExp : Real<Reducer<T>> {
  static constexpr const char* kName = "logsumexp";

  struct State {
    T peak;
    T sum;
  };

  static State identity() { return {-infinity<T>(), 0}; }
  static State step(State state, T x, int64_t /*index*/) { return combine(state, {x, 1}); }
  static State combine(State a, State b) {
    // Equal infinities are no distance apart. A NaN goes through the scale into the sum.
    const T scale = exponential(a.peak == b.peak ? T{0} : -magnitude(a.peak - b.peak));
    const bool rises = b.peak > a.peak;
    return {rises ? b.peak : a.peak, (rises ? b.sum : a.sum) + (rises ? a.sum : b.sum) * scale};
  }
  static T finish(State state, int64_t /*count*/) { return state.peak + logarithm(state.sum); }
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

  static T step(T sum, T x, int64_t /*index*/) { return sum + magnitude(x); }
};

template <class T>
struct Norm2 : Real<Sum<T>> {
  static constexpr const char* kName = "norm 2";

  static T step(T sum, T x, int64_t /*index*/) { return sum + x * x; }
  static T finish(T sum, int64_t /*count*/) { return square_root(sum); }
};

template <class T>
struct NormP : Real<Sum<T>> {
  static constexpr const char* kName = "norm p";
  T parameter = 1;

  [[nodiscard]] T step(T sum, T x, int64_t /*index*/) const {
    return sum + power(magnitude(x), parameter);
  }
  [[nodiscard]] T finish(T sum, int64_t /*count*/) const { return power(sum, 1 / parameter); }
};

template <class T, bool kLargest>
struct ExtremeNorm : Real<Extreme<T, kLargest>> {
  using Base = Extreme<T, kLargest>;

  static OrderKey<T> step(OrderKey<T> best, T x, int64_t index) {
    return Base::step(best, magnitude(x), index);
  }
  static T finish(OrderKey<T> best, int64_t count) {
    return count > 0 ? Base::finish(best, count) : 0;
  }
};

template <class T>
struct NormMax : ExtremeNorm<T, true> {
  static constexpr const char* kName = "norm inf";
};

template <class T>
struct NormMin : ExtremeNorm<T, false> {
  static constexpr const char* kName = "norm -inf";
};

}  // namespace serried
