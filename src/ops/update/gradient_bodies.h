// The built-in bodies of the backward passes.
#pragma once

#include "ops/update/built_in_names.h"

namespace serried::update {

// In the reducers' bodies, `x` is an input and `g` the gradient of its row's result `y`.

template <class Real>
struct Skipping {
  Real skips_nan;

  template <class Value>
  [[nodiscard]] Value unless_skipped(Real x, Value value) const {
    return skips_nan != 0 && is_nan(x) ? 0 : value;
  }
};

template <class Real>
struct CountPresent : Skipping<Real> {
  static constexpr BuiltInNames kNames{"count_present", "x", "", "sum", "skips_nan"};
  void operator()(Real x, Real& sum) const { sum = this->unless_skipped(x, 1); }
};

template <class Real>
struct MeanGradient : Skipping<Real> {
  static constexpr BuiltInNames kNames{"mean_gradient", "x g n", "", "result", "skips_nan"};
  void operator()(Real x, Real g, Real n, Real& result) const {
    result = this->unless_skipped(x, g / n);
  }
};

template <class Real>
struct Tying : Skipping<Real> {
  Real of_magnitudes;

  [[nodiscard]] bool ties(Real x, Real y) const {
    return (of_magnitudes != 0 ? magnitude(x) : x) == y || is_nan(x);
  }
};

template <class Real>
struct CountTies : Tying<Real> {
  static constexpr BuiltInNames kNames{"count_ties", "x y", "", "sum", "skips_nan of_magnitudes"};
  void operator()(Real x, Real y, Real& sum) const {
    sum = this->unless_skipped(x, this->ties(x, y) ? 1 : 0);
  }
};

/// Of min, max and the infinite norms, whose `n` ties share it.
template <class Real>
struct ExtremeGradient : Tying<Real> {
  static constexpr BuiltInNames kNames{"extreme_gradient", "x g y n", "", "result",
                                       "skips_nan of_magnitudes"};
  void operator()(Real x, Real g, Real y, Real n, Real& result) const {
    const Real share = (this->of_magnitudes != 0 ? sign_of(x) * g : g) / n;
    result = this->unless_skipped(x, this->ties(x, y) ? share : 0);
  }
};

/// Each neighbour's ties share its weight. In a row that gives NaN, the NaNs are the lower one's.
template <class Real>
struct QuantileGradient : Tying<Real> {
  static constexpr BuiltInNames kNames{"quantile_gradient",
                                       "x g lower upper weight n_lower n_upper", "", "result",
                                       "skips_nan of_magnitudes"};
  void operator()(Real x, Real g, Real lower, Real upper, Real weight, Real n_lower, Real n_upper,
                  Real& result) const {
    const Real of_lower = this->ties(x, lower) ? g * (1 - weight) / n_lower : 0;
    const Real of_upper = x == upper && weight > 0 ? g * weight / n_upper : 0;
    result = this->unless_skipped(x, of_lower + of_upper);
  }
};

template <class Real>
struct ZerosToOnes {
  static constexpr BuiltInNames kNames{"zeros_to_ones", "x", "", "result"};
  void operator()(Real x, Real& result) const { result = x == 0 ? 1 : x; }
};

template <class Real>
struct CountZeros : Skipping<Real> {
  static constexpr BuiltInNames kNames{"count_zeros", "x", "", "sum", "skips_nan"};
  void operator()(Real x, Real& sum) const { sum = x == 0 ? 1 : 0; }
};

/// `rest` is the product of the factors that are not zero.
template <class Real>
struct ProductGradient : Skipping<Real> {
  static constexpr BuiltInNames kNames{"product_gradient", "x g rest zeros", "", "result",
                                       "skips_nan"};
  void operator()(Real x, Real g, Real rest, Real zeros, Real& result) const {
    result = this->unless_skipped(x, zeros == 0             ? g * (rest / x)
                                     : zeros == 1 && x == 0 ? g * rest
                                                            : 0);
  }
};

/// What values are multiplied by, so that no sum of their deviations overflows.
template <class Real>
Real deviation_unit(Real std) {
  return std > 0x1p64F ? 0x1p-64F : 1;
}

/// Their sum is what the mean lost when it was rounded.
template <class Real>
struct Deviations : Skipping<Real> {
  static constexpr BuiltInNames kNames{"deviations", "x mean std", "", "sum", "skips_nan"};
  void operator()(Real x, Real mean, Real std, Real& sum) const {
    const Real unit = deviation_unit(std);
    sum = this->unless_skipped(x, x * unit - mean * unit);
  }
};

template <class Real>
struct SpreadGradient : Skipping<Real> {
  static constexpr BuiltInNames kNames{"spread_gradient", "x g mean excess std n", "", "result",
                                       "skips_nan correction is_std"};
  Real correction;
  Real is_std;

  void operator()(Real x, Real g, Real mean, Real excess, Real std, Real n, Real& result) const {
    const Real unit = deviation_unit(std);
    const Real deviation = (x * unit - mean * unit) - excess / n;
    const Real slope = is_std != 0 ? deviation / (std * unit) / (n - correction)
                                   : deviation / (n - correction) * (2 / unit);
    result = this->unless_skipped(x, n <= correction || std == 0 ? 0 : g * slope);
  }
};

/// The result is rounded, and so these need not add up to 1.
template <class Real>
struct LogSumExpShares : Skipping<Real> {
  static constexpr BuiltInNames kNames{"logsumexp_shares", "x y", "", "sum", "skips_nan", true};

  [[nodiscard]] Real share(Real x, Real y) const {
    return this->unless_skipped(x,
                                select(x == -infinity<Real>(), Real{0}, weight_under_peak(x - y)));
  }
  void operator()(Real x, Real y, Real& sum) const { sum = share(x, y); }
};

template <class Real>
struct LogSumExpGradient : LogSumExpShares<Real> {
  static constexpr BuiltInNames kNames{"logsumexp_gradient", "x g y total", "", "result",
                                       "skips_nan",          true};
  void operator()(Real x, Real g, Real y, Real total, Real& result) const {
    const Real share = this->share(x, y);
    result = select(share == 0, Real{0}, g * (share / total));
  }
};

/// For the orders 0, 1 and 2, which need no power.
template <class Real>
struct NormGradient : Skipping<Real> {
  static constexpr BuiltInNames kNames{"norm_gradient", "x g y", "", "result", "skips_nan order"};
  Real order;

  void operator()(Real x, Real g, Real y, Real& result) const {
    const Real euclidean = y == 0 ? 0 : g * (x / y);
    result = this->unless_skipped(x, order == 0 ? 0 : order == 1 ? sign_of(x) * g : euclidean);
  }
};

template <class Real>
struct PNormGradient : Skipping<Real> {
  static constexpr BuiltInNames kNames{"p_norm_gradient", "x g y",           "",
                                       "result",          "skips_nan order", true};
  Real order;

  void operator()(Real x, Real g, Real y, Real& result) const {
    const Real slope = sign_of(x) * power(magnitude(x), order - 1, y);
    result = this->unless_skipped(x, select((x == 0) | (y == 0), Real{0}, g * slope));
  }
};

// In softmax's bodies, `y` is a result and `g` its gradient.

template <class Real>
struct Products {
  static constexpr BuiltInNames kNames{"products", "y g", "", "sum"};
  void operator()(Real y, Real g, Real& sum) const { sum = g * y; }
};

/// Takes `y` for its rows, which have to be those of the body that follows.
template <class Real>
struct Gradients {
  static constexpr BuiltInNames kNames{"gradients", "y g", "", "sum"};
  void operator()(Real /*y*/, Real g, Real& sum) const { sum = g; }
};

template <class Real>
struct SoftmaxGradient {
  static constexpr BuiltInNames kNames{"softmax_gradient", "y g total", "", "result"};
  void operator()(Real y, Real g, Real total, Real& result) const { result = y * (g - total); }
};

template <class Real>
struct LogSoftmaxGradient {
  static constexpr BuiltInNames kNames{"log_softmax_gradient", "y g total", "", "result", "", true};
  void operator()(Real y, Real g, Real total, Real& result) const {
    result = g - weight_under_peak(y) * total;
  }
};

/// A row whose `peak` is -inf was filled, and has no gradient.
template <class Real>
struct UnlessEmpty {
  static constexpr BuiltInNames kNames{"unless_empty", "g peak", "", "result"};
  void operator()(Real g, Real peak, Real& result) const {
    result = peak == -infinity<Real>() ? 0 : g;
  }
};

// These two serve the backward passes of products and of sums with a decay.

template <class Real>
struct Plus {
  static constexpr BuiltInNames kNames{"plus", "a b", "", "result"};
  void operator()(Real a, Real b, Real& result) const { result = a + b; }
};

/// A zero wins over a factor that has overflowed.
template <class Real>
struct Times {
  static constexpr BuiltInNames kNames{"times", "rows a b", "", "result"};
  void operator()(Real /*rows*/, Real a, Real b, Real& result) const {
    result = a == 0 || b == 0 ? 0 : a * b;
  }
};

// These two give the indices at which a gradient is taken, or -1 for none.

template <class Real>
struct ShiftedPlaces {
  static constexpr BuiltInNames kNames{
      "shifted_places", "rows start length", "", "result", "", true};
  static constexpr bool kTakesPlace = true;
  void operator()(int64_t /*rows*/, int64_t start, int64_t length, int64_t& result,
                  int64_t place) const {
    result = start + place < length ? start + place : -1;
  }
};

template <class Real>
struct KeptPlaces {
  static constexpr BuiltInNames kNames{"kept_places", "passed kept", "", "result"};
  void operator()(int64_t passed, int64_t kept, int64_t& result) const {
    result = kept != 0 ? passed - 1 : -1;
  }
};

}  // namespace serried::update
