// The constants that set the CPU back end's speed. None of them changes a result.
#pragma once

#include "rules/copy.h"
#include "rules/tiles.h"
#include "rules/update_task.h"

namespace serried::cpu {

/// A tile is one task for a thread. Its values, converted, fit in a core's own cache.
constexpr Tiling kTiling{32768, 2};

/// Each tile starts with a search and a cold stream. A large call that reads its values once, and
/// in place, needs no cache, so it takes fewer and longer tiles.
constexpr Tiling kStreamingTiling{262144, 2};
constexpr int64_t kLeastStreamingTiles = 64;

/// Rows that go through a reducer's loop in one call.
constexpr int kRowsPerBatch = 256;

/// Rows of several chunks that one task finishes.
constexpr int64_t kLongRowsPerTask = 16;

/// From this many features on, loops run across features instead of along rows.
constexpr int kLeastPanelFeatures = 16;
constexpr int kPanelFeatures = 512;
constexpr int kPanelTileValues = 131072;

constexpr CopyTuning kCopyTuning{524288, 16384, 280000, 1024, 64};
/// A copy that writes this much would not stay in the cache, so its longer runs go past it.
constexpr int64_t kLeastStreamedCopyBytes = 32 << 20;
constexpr int kLeastStreamedRunBytes = 1024;
/// Elements that a conversion takes through its buffers at a time.
constexpr int kConvertedElements = 1024;

/// Keys that a thread selects from at a time. They stay in its cache between two passes.
constexpr int64_t kSelectedSegment = 65536;
/// A line costs as much as this many values.
constexpr int64_t kSelectedLineWeight = 16;

constexpr update::UpdateTuning kUpdateTuning{.lanes = 1,
                                             .least_line = 16,
                                             .piece = kChunk,
                                             .piece_bytes = 0,
                                             .outer_piece = kChunk,
                                             .least_across = 16,
                                             .unit_elements = 32768,
                                             .across_columns = 512,
                                             .staged_bytes = 64,
                                             .row_tiling = {32768, 8},
                                             .wide_tiling = {4096, 1}};
/// An update that moves less than this does not wake other threads.
constexpr int64_t kLeastThreadedUpdateBytes = 262144;

/// A scan's tile, over all of its features, and the most of those.
constexpr int64_t kScanTileValues = 65536;
constexpr int64_t kScanPanelFeatures = 16;
/// Fewer fill no vector, and are gathered one at a time.
constexpr int64_t kLeastScanPanelFeatures = 4;

constexpr int64_t kExpandTileBytes = 262144;

/// Offsets, lengths or row ids that one task writes.
constexpr int64_t kIndicesPerTask = 65536;

/// How far ahead of a loop its values are fetched.
constexpr int kPrefetchBytes = 2048;
constexpr int kLineBytes = 64;

/// How long an idle worker looks for a task before it sleeps.
constexpr int kSpinMicroseconds = 100;

}  // namespace serried::cpu
