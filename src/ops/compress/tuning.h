// Tuning constants of compress. They change speed, and never a result.
#pragma once

#include "runtime/tuning.h"

namespace serried::cuda {

constexpr int kCompressLoads = 16;
constexpr int kCompressBlocks = 4;
/// Offsets that a thread writes.
constexpr int kCompressRows = 4;
/// A span of places gets a warp for each so many features.
constexpr int kCompressPartFeatures = 8;
/// Where a mask has offsets of its own, a warp compares up to this many with those of the values.
constexpr int kCompressComparedRows = 4096;

}  // namespace serried::cuda
