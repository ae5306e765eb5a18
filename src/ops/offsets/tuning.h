// Tuning constants of the kernels for offsets and row ids. They change speed, and never a result.
#pragma once

#include "runtime/tuning.h"

namespace serried::cuda {

constexpr int kRowIdsPerWarp = 1024;

/// The running sum of lengths is cut into spans of at least this many, and at most this many spans.
constexpr int kLeastScanSpan = 2048;
constexpr int kMostScanSpans = 1024;
constexpr int kScanSpanBlocks = 8;  // so that an H100 runs all at once

}  // namespace serried::cuda
