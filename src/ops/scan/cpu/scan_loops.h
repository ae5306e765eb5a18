// Scans of adjacent values, at most a chunk of each row, compiled once for each vector unit.
#pragma once

#include <span>

#include "ops/scan/problem.h"

namespace serried::cpu {

/// The pointers are to the reducer's values and states.
struct ScanLoops {
  /// Whole rows, in the order that they lie in.
  void (*rows)(const ScanManner& manner, const void* in, void* out, std::span<const Place> rows);
  /// The total of a whole chunk.
  void (*measure)(const ScanManner& manner, const void* in, void* total);
  /// A chunk's results, given a carry from each level above it. Writes nothing past its end.
  void (*apply)(const ScanManner& manner, const void* in, void* out, int length,
                const void* carries);
};

ScanLoops scan_loops(ReducerChoice choice);

}  // namespace serried::cpu
