// Tuning constants of scans and softmax. They change speed, and never a result.
#pragma once

#include "runtime/tuning.h"

namespace serried::cpu {

/// The values in a tile, over all of its features.
constexpr int64_t kScanTileValues = 65536;
/// The most features that a tile has. Halves need more to fill a cache line at each place.
constexpr int64_t scan_panel_features(int64_t element_bytes) {
  return element_bytes <= 2 ? 32 : 16;
}
/// A tile grows to hold a dense row of up to this many values, if there are enough for all threads.
constexpr int64_t kMostHeldValues = 1 << 18;
constexpr int64_t kLeastHeldRows = 32;
/// Fewer features than this fill no vector, and are gathered one at a time.
constexpr int64_t kLeastScanPanelFeatures = 4;

}  // namespace serried::cpu

namespace serried::cuda {

/// Up to this many features lie one after the other in a tile. More are taken as columns of panels.
constexpr int kScanMostWidth = 2;
/// The most bytes at one place of a panel, and of those, what one thread takes.
constexpr int kColumnPanelBytes = 64;
constexpr int kColumnThreadBytes = 8;
/// At one place, where states are larger than values, or a second panel has decays.
constexpr int kNarrowColumnPanelBytes = 32;
/// A panel has this many bytes, unless a chunk needs more.
constexpr int kLeastPanelBytes = 32768;
constexpr int kColumnSlack = 256;
/// A thread's loads in flight from a panel in shared memory, and into it.
constexpr int kColumnLoads = 4;
constexpr int kPanelLoadedBytes = 64;
constexpr int kPanelMostLoads = 16;
/// Its copies between a panel and global memory, where they need no registers.
constexpr int kPanelCopies = 4;
/// Softmax sorts short rows into three classes, so that the teams of a warp take about as long.
constexpr int kTinyColumn = kColumnLoads;
constexpr int kLowerColumn = 3 * kColumnLoads;
constexpr int column_blocks(int place_bytes) { return place_bytes == kColumnPanelBytes ? 3 : 5; }
constexpr int kVaryingDecayBlocks = 2;
/// A thread's loads in flight: usually, and where its places lie in several rows.
constexpr int kScanLoads = 32;
constexpr int kScanScatteredLoads = 4;
constexpr int kScanTilesAhead = 64;
/// The pause between two looks at a total that is not there yet.
constexpr int kScanPauseNanoseconds = 100;
/// The threads that share a row of up to a chunk, where a sum is taken again.
constexpr int kRescanLanes = 4;
/// Softmax reads long rows again with this many times the blocks that fit on the GPU.
constexpr int kSoftmaxWaves = 4;
/// The most values for each multiprocessor in a small call.
constexpr int kSmallScanValues = 16384;
constexpr int kSmallScanBlocks = 3;
/// There, a short row gets a lane for each so many of its values.
constexpr int kSmallScanLaneValues = 8;
/// The most chunks that a warp takes of a row whose softmax is not in tiles.
constexpr int kSoftmaxRounds = 16;
constexpr int softmax_row_blocks(int work_bytes) { return work_bytes == 8 ? 4 : 8; }
constexpr int scan_blocks(int work_bytes) { return work_bytes == 8 ? 3 : 4; }
constexpr int softmax_blocks(int work_bytes) { return work_bytes == 8 ? 2 : 4; }

}  // namespace serried::cuda
