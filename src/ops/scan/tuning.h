// The constants that set scans' and softmax's speed. None of them changes a result.
#pragma once

#include "runtime/tuning.h"

namespace serried::cpu {

/// A scan's tile, over all of its features, and the most of those.
constexpr int64_t kScanTileValues = 65536;
constexpr int64_t kScanPanelFeatures = 16;
/// Fewer fill no vector, and are gathered one at a time.
constexpr int64_t kLeastScanPanelFeatures = 4;

}  // namespace serried::cpu

namespace serried::cuda {

/// A tile has up to this many features side by side, and then this many
/// positions.
constexpr int kScanMostWidth = 8;
constexpr int kScanWideTile = 768;
/// Loads in flight, and where a thread's places lie in several rows.
constexpr int kScanLoads = 32;
constexpr int kScanScatteredLoads = 4;
constexpr int kScanTilesAhead = 64;
/// Between two looks at a total that is not there yet.
constexpr int kScanPauseNanoseconds = 100;
/// Blocks that read long rows again, for each that fits on the GPU.
constexpr int kSoftmaxWaves = 4;
constexpr int scan_blocks(int work_bytes) { return work_bytes == 8 ? 3 : 4; }
constexpr int softmax_blocks(int work_bytes) { return work_bytes == 8 ? 2 : 4; }

}  // namespace serried::cuda
