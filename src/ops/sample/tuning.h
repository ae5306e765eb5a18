// Tuning constants of sample. They change speed, and never a result.
#pragma once

#include "runtime/tuning.h"
#include "scalar/order.h"

namespace serried::cpu {

/// The maxima of 2 k groups bound a row's top k if each has this many values.
constexpr int64_t kGroupedRatio = 32;
/// A search for a value ends by comparing all pairs of up to this many.
constexpr int kComparedValues = 16;

}  // namespace serried::cpu

namespace serried::cuda {

/// A thread takes a row of up to kWarp values, a warp up to kChunk, and a block up to one tile.
constexpr int kSampleTile = kBlockThreads * kWarp;
/// Bins for each thread of a warp or block that looks for a value.
constexpr int kThreadBins = 8;
/// Among this many items or fewer, it compares all pairs instead.
constexpr int kComparedItems = 96;

/// A tile counts its values by their gap to its peak, in steps of one over kStepsPerGap.
constexpr int kGapSteps = 1024;
constexpr int kStepsPerGap = 48;
/// The candidates that a long row may have for each of its tiles. With more, one block takes it.
constexpr int kTileCandidates = kSampleTile / 8;
/// The largest top_k that the maxima of a row's groups bound.
constexpr int kMostBoundedK = 256;

/// Blocks that must fit on a multiprocessor, which caps a thread's registers.
constexpr int sample_tile_blocks(int real_bytes) { return real_bytes == 8 ? 2 : 4; }
constexpr int kSampleRowBlocks = 4;
constexpr int kLongRowBlocks = 2;

}  // namespace serried::cuda
