// Softmax over adjacent values, compiled once for each vector unit. All give the same bits.
#pragma once

#include <span>

#include "ops/scan/rules.h"

namespace serried::cpu {

template <class Real>
struct SoftmaxLoops {
  /// Whole rows, in the order that they lie in.
  void (*rows)(const Real* in, Real* out, std::span<const Place> rows);
  Mass<Real> (*measure)(const Real* in, int length);
  void (*apply)(const Real* in, Real* out, int length, Real peak, Real scale);
};

template <class Real>
SoftmaxLoops<Real> softmax_loops(bool log);

}  // namespace serried::cpu
