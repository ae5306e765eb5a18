// Tuning constants of scans and softmax. They change speed, and never a result.
#pragma once

#include "runtime/tuning.h"

namespace serried::cpu {

/// The values in a tile, over all of its features, and the most features that it has.
constexpr int64_t kScanTileValues = 65536;
constexpr int64_t kScanPanelFeatures = 16;
/// Fewer features than this fill no vector, and are gathered one at a time.
constexpr int64_t kLeastScanPanelFeatures = 4;

}  // namespace serried::cpu

namespace serried::cuda {

/// A tile has up to kScanMostWidth features side by side, and at that width kScanWideTile
/// positions.
constexpr int kScanMostWidth = 8;
constexpr int kScanWideTile = 768;
/// A thread's loads in flight: usually, and where its places lie in several rows.
constexpr int kScanLoads = 32;
constexpr int kScanScatteredLoads = 4;
constexpr int kScanTilesAhead = 64;
/// The pause between two looks at a total that is not there yet.
constexpr int kScanPauseNanoseconds = 100;
/// Softmax reads long rows again with this many times the blocks that fit on the GPU.
constexpr int kSoftmaxWaves = 4;
/// The most values for each multiprocessor in a small call.
constexpr int kSmallScanValues = 16384;
/// There, a short row gets a lane for each so many of its values.
constexpr int kSmallScanLaneValues = 8;
constexpr int scan_blocks(int work_bytes) { return work_bytes == 8 ? 3 : 4; }
constexpr int softmax_blocks(int work_bytes) { return work_bytes == 8 ? 2 : 4; }

}  // namespace serried::cuda
