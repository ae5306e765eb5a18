// The built-in bodies of clipping and the optimizers.
#pragma once

#include "ops/update/built_in_names.h"

namespace serried::update {

/// PyTorch's rule, by which a NaN norm spoils all gradients.
template <class Real>
Real clipping_factor(Real norm, Real max_norm) {
  const Real factor = max_norm / (norm + static_cast<Real>(1e-6));
  return factor > 1 ? 1 : factor;
}

template <class Real>
struct Clip {
  static constexpr BuiltInNames kNames{"clip", "", "g", "", "norm max_norm"};
  Real norm;
  Real max_norm;

  /// A factor that underflows would lose the gradient.
  void operator()(Real& g) const {
    const Real factor = clipping_factor(norm, max_norm);
    g = factor < 0x1p-126F && norm > 1 ? g / norm * max_norm : g * factor;
  }
};

/// Works out once for each tensor, in float64, what its elements share in an optimizer's step.
template <class Real>
struct BeginStep {
  static constexpr BuiltInNames kNames{
      "begin_step",
      "",
      "step",
      "to_gradient kept rate corrected_rate root_correction to_steady_root counter",
      "found_inf scale scaled_norm max_norm sign lr weight_decay b1 b2",
      true};
  Real found_inf, scale, scaled_norm, max_norm, sign, lr, weight_decay, b1, b2;

  void operator()(Real& step, Real& to_gradient, Real& kept, Real& rate, Real& corrected_rate,
                  Real& root_correction, Real& to_steady_root, int64_t& counter) const {
    if (found_inf == 0) step = static_cast<float>(step) + 1;  // as it is stored
    counter = convert<int64_t>(step);
    to_gradient = sign * clipping_factor(scaled_norm / scale, max_norm) / scale;
    kept = 1 - lr * weight_decay;
    rate = lr;
    const Real first_share = 1 - power(b1, step);
    const Real second_root = Maths<Real>::sqrt(1 - power(b2, step));
    corrected_rate = lr / first_share;
    root_correction = 1 / second_root;
    to_steady_root = second_root / first_share;
  }
};

/// The params of all optimizers. A `rest` is 1 less a decay. `stuck` is 0 unless the moments are
/// float16: then a smaller first moment might be rounded back instead of decaying.
template <class Real>
struct Stepping {
  static constexpr const char* kParams =
      "found_inf to_gradient kept rate corrected_rate root_correction to_steady_root rest1 b2 "
      "rest2 eps ema_rest stuck";
  Real found_inf, to_gradient, kept, rate, corrected_rate, root_correction, to_steady_root, rest1,
      b2, rest2, eps, ema_rest, stuck;

  void average(Real w, Real& ema) const {
    if (found_inf == 0) ema += ema_rest * (w - ema);
  }

  /// `squares()` gives the second moment to divide by, once it is up to date.
  template <class Squares>
  void adamw(Real g, Real& w, Real& exp_avg, Real& exp_avg_sq, Squares squares) const {
    if (found_inf != 0) return;
    exp_avg = magnitude(exp_avg) < stuck ? 0 : exp_avg;
    // A second moment that underflowed when it was stored would leave only eps to divide by. It is
    // taken to be that of a steady gradient. A branch here would keep the CPU's loop scalar.
    const Real steady = exp_avg * (stuck != 0 ? to_steady_root : 0);
    exp_avg_sq = exp_avg_sq == 0 ? steady * steady : exp_avg_sq;
    const Real grad = g * to_gradient;
    w *= kept;
    exp_avg += rest1 * (grad - exp_avg);
    exp_avg_sq = b2 * exp_avg_sq + rest2 * grad * grad;
    w -= corrected_rate * exp_avg / (Maths<Real>::sqrt(squares()) * root_correction + eps);
  }

  void adamw(Real g, Real& w, Real& exp_avg, Real& exp_avg_sq) const {
    adamw(g, w, exp_avg, exp_avg_sq, [&] { return exp_avg_sq; });
  }

  void amsgrad(Real g, Real& w, Real& exp_avg, Real& exp_avg_sq, Real& largest) const {
    adamw(g, w, exp_avg, exp_avg_sq, [&] { return largest = greater_or_nan(largest, exp_avg_sq); });
  }

  void lion(Real g, Real& w, Real& exp_avg) const {
    if (found_inf != 0) return;
    const Real grad = g * to_gradient;
    w *= kept;
    w -= rate * sign_of(exp_avg + rest1 * (grad - exp_avg));
    exp_avg += rest2 * (grad - exp_avg);
  }
};

template <class Real>
struct AdamW : Stepping<Real> {
  static constexpr BuiltInNames kNames{"adamw", "g", "w exp_avg exp_avg_sq", "",
                                       Stepping<Real>::kParams};
  void operator()(Real g, Real& w, Real& exp_avg, Real& exp_avg_sq) const {
    this->adamw(g, w, exp_avg, exp_avg_sq);
  }
};

template <class Real>
struct AveragedAdamW : Stepping<Real> {
  static constexpr BuiltInNames kNames{"adamw_ema", "g", "w exp_avg exp_avg_sq ema", "",
                                       Stepping<Real>::kParams};
  void operator()(Real g, Real& w, Real& exp_avg, Real& exp_avg_sq, Real& ema) const {
    this->adamw(g, w, exp_avg, exp_avg_sq);
    this->average(w, ema);
  }
};

template <class Real>
struct AmsGrad : Stepping<Real> {
  static constexpr BuiltInNames kNames{"amsgrad", "g", "w exp_avg exp_avg_sq max_exp_avg_sq", "",
                                       Stepping<Real>::kParams};
  void operator()(Real g, Real& w, Real& exp_avg, Real& exp_avg_sq, Real& largest) const {
    this->amsgrad(g, w, exp_avg, exp_avg_sq, largest);
  }
};

template <class Real>
struct AveragedAmsGrad : Stepping<Real> {
  static constexpr BuiltInNames kNames{
      "amsgrad_ema", "g", "w exp_avg exp_avg_sq max_exp_avg_sq ema", "", Stepping<Real>::kParams};
  void operator()(Real g, Real& w, Real& exp_avg, Real& exp_avg_sq, Real& largest,
                  Real& ema) const {
    this->amsgrad(g, w, exp_avg, exp_avg_sq, largest);
    this->average(w, ema);
  }
};

template <class Real>
struct Lion : Stepping<Real> {
  static constexpr BuiltInNames kNames{"lion", "g", "w exp_avg", "", Stepping<Real>::kParams};
  void operator()(Real g, Real& w, Real& exp_avg) const { this->lion(g, w, exp_avg); }
};

template <class Real>
struct AveragedLion : Stepping<Real> {
  static constexpr BuiltInNames kNames{"lion_ema", "g", "w exp_avg ema", "",
                                       Stepping<Real>::kParams};
  void operator()(Real g, Real& w, Real& exp_avg, Real& ema) const {
    this->lion(g, w, exp_avg);
    this->average(w, ema);
  }
};

}  // namespace serried::update
