// What the host hands to the kernels of scans and softmax.
#pragma once

#include "ops/scan/rules.h"
#include "ops/scan/tuning.h"

namespace serried::cuda {

/// What the blocks of a call count together. prepare_scan clears it.
struct ScanCounters {
  uint32_t tickets;
  uint32_t deferred;
  uint32_t broken;  ///< Set once offsets prove bad. What a block waits for may then never come.
};

/// A tile's part of a row that softmax has to read again.
struct Deferred : RowPart {
  uint32_t panel;
};

struct ScanArguments {
  ScanLayout layout;
  ScanMode mode;
  Tiling tiling;
  int64_t tiles;
  uint32_t panels;            ///< Blocks for each tile.
  int places_per_cache_line;  ///< 0 if the input is not worth prefetching.
  Cut* cuts;                  ///< Null if there is one tile.

  // The pointers below are null if no row can have several chunks.
  ScanCounters* counters;
  uint64_t* words;  ///< Each holds 32 bits of a total, and a mark that says they are there.
  int64_t word_count;
  int64_t slots;  ///< For each feature.
  Deferred* deferred;
  int64_t most_deferred;
  bool waits_ahead;  ///< Whether softmax may wait for later tiles that have started.
};

/// A sum that may overflow has room for each total as a plain float, and then as two.
constexpr int kUnboundedWordsFactor = 3;

/// Dense rows of adjacent values. The steps lead from row to row.
struct EqualRows {
  Stretch in;
  Stretch out;
  int64_t count;
  int length;
};

/// A block holds this many elements: for each of `width` features, a run of kScanGroup for a
/// thread.
constexpr int kScanTileElements = kBlockThreads * kScanGroup;
constexpr int kScanStorageElements = kBlockThreads * (kScanGroup + 1) + kWarp;

/// A tile's last chunk may reach past its end.
constexpr Tiling scan_tiling(int width) { return {kScanTileElements / width - kChunk, 1}; }

constexpr int panel_places(int place_bytes) {
  return greater(kLeastPanelBytes / place_bytes, kChunk);
}

constexpr int panel_bytes(int place_bytes) {
  return (kScanGroup + 1) * (panel_places(place_bytes) / kScanGroup) * place_bytes;
}

/// Where a tile's last chunk reaches further than the slack, its row gets a round of its own.
constexpr Tiling column_tiling(int place_bytes) {
  return {panel_places(place_bytes) - kColumnSlack, 1};
}

}  // namespace serried::cuda
