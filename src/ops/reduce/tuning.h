// Tuning constants of reductions. They change speed, and never a result.
#pragma once

#include "rows/tuning.h"
#include "runtime/tuning.h"

namespace serried::cpu {

/// Each tile starts with a search and a cold stream. A large call that reads its values once, and
/// in place, needs no cache, so it takes fewer and longer tiles.
constexpr Tiling kStreamingTiling{262144, 2};
constexpr int64_t kLeastStreamingTiles = 64;

/// Rows that go through a reducer's loop in one call.
constexpr int kRowsPerBatch = 256;
/// Fewer short rows than this, among kLanes neighbours, are folded one by one.
constexpr int kLeastRowsAbreast = 3;

/// Rows of several chunks that one task finishes.
constexpr int64_t kLongRowsPerTask = 16;

/// From this many features on, loops run across features instead of along rows.
constexpr int kLeastPanelFeatures = 16;
/// Likewise for a sum through an index.
constexpr int kLeastAddedFeatures = 4;
/// Wide panels read memory in longer runs, and narrow ones make more tasks.
constexpr int kPanelFeatures = 2048;
constexpr int kNarrowPanelFeatures = 512;
constexpr int kPanelTileValues = 131072;

}  // namespace serried::cpu

namespace serried::cuda {

/// How many bytes of a reducer's state a thread may hold per lane.
constexpr int kPanelStateBytes = 32;
/// And for all of its lanes together.
constexpr int kLaneStateBytes = 64;
/// Threads side by side: those that load a cache line, if their loads are vectors.
constexpr int kGatheringThreads = 8;
constexpr int kLeastGatheredFeatures = 128;

/// Blocks that must fit on a multiprocessor. Large states have fewer, and so more registers.
constexpr int kFinishBlocks = 4;
constexpr int least_blocks(int usual, int state_bytes) { return state_bytes > 16 ? 2 : usual; }

/// A call of one tile finishes its long rows in shared memory, if its states are no larger than
/// this.
constexpr int kSingleTileStateBytes = 128;

/// The most values for each multiprocessor in a small call.
constexpr int kSmallReductionValues = 65536;

/// What a finishing thread loads at once. It loads at least four states, unless they pass this
/// size.
constexpr int kFinishLoadedBytes = 128;
constexpr int kFinishLargeState = 48;

}  // namespace serried::cuda
