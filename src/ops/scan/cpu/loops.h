// Scans and softmax over adjacent values, at most a chunk of each row. They are compiled once for
// each vector unit, and all give the same bits.
#pragma once

#include <span>

#include "ops/scan/problem.h"
#include "ops/scan/rules.h"

namespace serried::cpu {

/// The pointers are to the reducer's values and states.
struct ScanLoops {
  /// Takes whole rows, which must come in the order that they lie in.
  void (*rows)(const ScanMode& mode, const void* in, void* out, std::span<const TileExtent> rows);
  /// Gives the total of a whole chunk.
  void (*measure)(const ScanMode& mode, const void* in, void* total);
  /// A chunk's results, given a carry from each level above it. Writes nothing past its end.
  void (*apply)(const ScanMode& mode, const void* in, void* out, int length, const void* carries);
};

ScanLoops scan_loops(ReducerChoice choice);

template <class Real>
struct SoftmaxLoops {
  /// Takes whole rows, which must come in the order that they lie in.
  void (*rows)(const Real* in, Real* out, std::span<const TileExtent> rows);
  /// Leaves the exponentials in `raised`, unless that is null.
  Mass<Real> (*measure)(const Real* in, int length, Real* raised);
  void (*apply)(const Real* in, Real* out, int length, Real peak, Real scale);
  /// As `apply`, from what `measure` has left.
  void (*apply_to_raised)(const Real* raised, Real* out, int length, Real scale);
};

template <class Real>
SoftmaxLoops<Real> softmax_loops(bool log);

}  // namespace serried::cpu
