// The list of the built-in bodies.
#pragma once

#include "ops/update/gradient_bodies.h"
#include "ops/update/optimizer_bodies.h"

namespace serried::update {

/// A cast that rounds at random, where `scale` is a number.
template <class Real>
struct Scaled {
  static constexpr BuiltInNames kNames{"scaled", "x", "", "out", "scale"};
  Real scale;

  void operator()(Real x, Real& out) const { out = x * scale; }
};

template <class Real>
struct ScaledByRow {
  static constexpr BuiltInNames kNames{"scaled_by_row", "x scale", "", "out", "is_wide"};
  Real is_wide;  ///< Whether `x` is float64. The scale's dtype must not change the product.

  void operator()(Real x, Real scale, Real& out) const {
    out = is_wide != 0 ? x * scale : static_cast<float>(x) * static_cast<float>(scale);
  }
};

template <template <class> class... Bodies>
struct BodyList {
  /// Calls `visit(number, body)` for each, in the precision `Real`.
  template <class Real, class Visit>
  static void each(Visit visit) {
    int number = 0;
    (visit(number++, Bodies<Real>{}), ...);
  }
};

using BuiltIns = BodyList<CountPresent, MeanGradient, CountTies, ExtremeGradient, QuantileGradient,
                          ZerosToOnes, CountZeros, ProductGradient, Deviations, SpreadGradient,
                          LogSumExpShares, LogSumExpGradient, NormGradient, PNormGradient, Products,
                          Gradients, SoftmaxGradient, LogSoftmaxGradient, UnlessEmpty, Plus, Times,
                          ShiftedPlaces, KeptPlaces, Clip, BeginStep, AdamW, AveragedAdamW, AmsGrad,
                          AveragedAmsGrad, Scaled, ScaledByRow, Lion, AveragedLion>;

}  // namespace serried::update
