// Tuning constants of the copy engine. They change speed, and never a result.
#pragma once

#include "ops/copy/rules.h"
#include "runtime/tuning.h"

namespace serried::cpu {

constexpr CopyTuning kCopyTuning{524288, 16384, 280000, 1024, 64};
/// A copy that writes this much would not stay in the cache, so its longer runs go past it.
constexpr int64_t kLeastStreamedCopyBytes = 32 << 20;
constexpr int kLeastStreamedRunBytes = 1024;
/// Picked rows lie anywhere, so the first bytes of each are fetched some rows ahead.
constexpr int kPickedRowsAhead = 16;
constexpr int kPickedBytesAhead = 256;
/// Scales are spread over the places of rows that are shorter than this on average.
constexpr int kShortScaledRow = 64;
constexpr Tiling kScaledRowTiling{16384, 1};

}  // namespace serried::cpu

namespace serried::cuda {

/// Where rows have up to this many elements on average, warps move them by themselves.
constexpr int kShortRowMean = 17;
/// A thread describes each column of a panel tile.
constexpr CopyTuning kCopyTuning{32768, 1025, 35840, kBlockThreads, 64, kShortRowMean, 3};
constexpr int kCopyRowBlocks = 5;
constexpr int kCopyPanelBlocks = 4;
constexpr int kCopyVectorLoads = 4;  // twice that where each is a word
constexpr int kCopyElementLoads = 4;
constexpr int kLongestWarpRun = 512;
constexpr int kShortRunLoads = 8;
/// A join of up to this many Ragged inputs adds their offsets up where it needs them.
constexpr int kFewJoinedInputs = 3;
constexpr int kPartLoads = 8;
/// From this many bytes on, a row's vectors start on a cache line of the destination.
constexpr int kLongCopyRowBytes = 2048;
/// A copy's table travels as a kernel argument if it is no larger than this.
constexpr int kSmallTableBytes = 1536;

}  // namespace serried::cuda
