// Tuning constants of the scheduler and the loaders. They change speed, and never a result.
#pragma once

#include "rows/tiles.h"
#include "runtime/tuning.h"

namespace serried::cpu {

/// A tile is one task for a thread. Its values, converted, fit in a core's own cache.
constexpr Tiling kTiling{32768, 2};

/// Elements that a conversion takes through its buffers at a time.
constexpr int kConvertedElements = 1024;

/// Offsets, lengths or row ids that one task writes.
constexpr int64_t kIndicesPerTask = 65536;

}  // namespace serried::cpu

namespace serried::cuda {

/// Rows up to kLanes take one thread, up to kMediumRow a small team, and longer ones a full team.
/// Those past kTinyRow go into warps of their own, so that a few of them do not hold up many
/// smaller ones.
constexpr int kTinyRow = 16;
constexpr int kMediumRow = 256;
constexpr int kMediumTeam = 8;

/// Loads that a thread issues before it uses the first.
constexpr int kSharedSerialLoads = 4;
constexpr int kSharedLoads = 8;
constexpr int kPanelLoads = 8;
constexpr int kGatheredLoads = 16;  // elements, where features are loaded one by one
constexpr int kLoadedBytes = 128;   // where a thread has one feature: a whole chunk for its warp

/// The size of a tile that is staged in shared memory. A row's entry in the plan takes 4 of these
/// bytes.
constexpr int kStagedTileBytes = 32768;
constexpr int kMostStagedPlaceBytes = 12;
constexpr int kMaxTileSize = 16384;
constexpr Tiling staged_tiling(int place_bytes) {
  return {lesser(kStagedTileBytes / place_bytes / kChunk * kChunk, kMaxTileSize),
          greater(4 / place_bytes, 1)};
}

/// A block finds its own tile only if that is quick: among few rows, or while the GPU is not full.
/// Otherwise a kernel finds all tiles first, with a team of threads for each.
constexpr int kFewRows = 32;
constexpr int kFewTilesPerMultiprocessor = 8;
constexpr int kCutTeam = 16;

/// In a small call, a warp takes at most kSmallCallRounds chunks, and a multiprocessor at most
/// kSmallCallWarps warps, of which about kResidentWarps run at once.
constexpr int kSmallCallRounds = 8;
constexpr int kSmallCallWarps = 128;
constexpr int kResidentWarps = 32;
constexpr int kLeastSmallCallThreads = 128;

/// The size of a tile that is read straight from global memory.
constexpr int kDirectTileBytes = 131072;
constexpr int kDirectTileRows = 1024;

/// How a direct tile finds its values.
enum class Access : unsigned char {
  adjacent,  ///< one feature, whose values follow each other
  vectors,   ///< a thread's features are one aligned vector
  strided,   ///< one stride along the row, any along the features
  walked,    ///< several axes along the row
  indexed,   ///< through an index, with a packet for each thread
  gathered,  ///< through an index, without features
};

/// For rows through an index: the bytes that a tile's panel loads, the most positions of such a
/// tile, and the bytes of an entry that threads load side by side.
constexpr int kIndexedTileBytes = 524288;
constexpr int kMostIndexedPositions = 4096;
constexpr int kIndexedPanelBytes = 512;
/// Without features. Gathers wait in the first-level cache, which shared memory takes from.
constexpr int kGatheredPositions = 2048;
constexpr int kGatheredLinks = 4;  // that a thread loads at once

/// Tiles through an index shrink, down to so many positions, until the GPU has enough blocks.
constexpr int kLeastIndexedPositions = 128;
constexpr int kEnoughIndexedBlocks = 6;  // for each multiprocessor

/// Blocks that must fit on a multiprocessor, which caps a thread's registers.
constexpr int kStagedBlocks = 5;
constexpr int kDirectBlocks = 4;
constexpr int kPanelBlocks = 3;

}  // namespace serried::cuda
