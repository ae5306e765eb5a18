// Scans and softmax over adjacent values, at most a chunk of each row. They are compiled once for
// each vector unit, and all give the same bits.
#pragma once

#include <span>
#include <tuple>

#include "ops/scan/problem.h"
#include "ops/scan/softmax.h"

namespace serried::cpu {

/// The pointers are to the reducer's values and states. `rows` and `apply` give false if a
/// segment's sum was not harmless.
struct ScanLoops {
  /// Takes whole rows, which must come in the order that they lie in.
  bool (*rows)(const ScanMode& mode, const void* in, void* out, std::span<const TileExtent> rows);
  /// Gives the total of a whole chunk.
  void (*measure)(const ScanMode& mode, const void* in, void* total);
  /// A chunk's results, given a carry from each level above it. Writes nothing past its end.
  bool (*apply)(const ScanMode& mode, const void* in, void* out, int length, const void* carries);
};

/// For the reducers that resume.
ScanLoops scan_loops(ReducerChoice choice);

/// A tile's values, and their decays at the same places.
template <class Value>
struct Reads {
  const Value* values;
  const Value* decays;

  Reads operator+(int64_t places) const { return {values + places, decays + places}; }
};

template <class Rule>
struct DecayLoops {
  using Real = typename Rule::Value;

  /// As that of ScanLoops. `entering` is the y before the first row.
  void (*rows)(const Rule& rule, bool exclusive, Reads<Real> in, Real* out,
               std::span<const TileExtent> rows, Real entering);
  typename Rule::Total (*measure)(const Rule& rule, Reads<Real> in);
};

template <class Real>
using FloatScanLoops =
    std::tuple<ScanLoops, DecayLoops<SteadyDecay<Real>>, DecayLoops<VaryingDecay<Real>>>;
using TwoPassLoops = std::tuple<FloatScanLoops<float>, FloatScanLoops<double>>;
TwoPassLoops two_pass_loops();

/// The ScanLoops are those of a product.
template <class Loops, class Real>
Loops float_scan_loops() {
  return std::get<Loops>(std::get<FloatScanLoops<Real>>(two_pass_loops()));
}

template <class Real>
struct SoftmaxLoops {
  /// Takes whole rows, which must come in the order that they lie in.
  void (*rows)(const Real* in, Real* out, std::span<const TileExtent> rows, Real empty);
  /// Leaves the exponentials in `raised`, unless that is null.
  Mass<Real> (*measure)(const Real* in, int length, bool by_lanes, Real* raised);
  void (*apply)(const Real* in, Real* out, int length, Real peak, Real scale, Real empty);
  /// As `apply`, from what `measure` has left.
  void (*apply_to_raised)(const Real* raised, Real* out, int length, Real scale, Real empty);
};

template <class Real>
SoftmaxLoops<Real> softmax_loops(bool log);

}  // namespace serried::cpu
