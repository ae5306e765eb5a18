// Tuning constants of custom updates. They change speed, and never a result.
#pragma once

#include "ops/update/task.h"
#include "rows/tuning.h"
#include "runtime/tuning.h"

namespace serried::cpu {

constexpr update::UpdateTuning kUpdateTuning{.lanes = 1,
                                             .least_strand = 16,
                                             .inner_reach = kChunk,
                                             .unit_bytes = 0,
                                             .outer_reach = kChunk,
                                             .least_across = 16,
                                             .unit_elements = 32768,
                                             .across_columns = 1024,
                                             .staged_bytes = 64,
                                             .chosen_units = 256,
                                             .row_tiling = {32768, 8},
                                             .wide_tiling = {4096, 1},
                                             .block_tiling = {16384, 1}};
/// An update that moves less than this does not wake other threads.
constexpr int64_t kLeastThreadedUpdateBytes = 262144;
/// Threads that run across neighbouring columns prefetch each other's cache lines. So a thread
/// takes several such units at once, as long as that leaves enough tasks.
constexpr int64_t kMostUnitsAtOnce = 16;

}  // namespace serried::cpu

namespace serried::cuda {

/// A warp takes one unit, and never waits for the rest of its block.
constexpr update::UpdateTuning kUpdateTuning{.lanes = kWarp,
                                             .least_strand = 256,
                                             .inner_reach = 512,
                                             .unit_bytes = 16384,
                                             .outer_reach = 16,
                                             .least_across = 8,
                                             .unit_elements = 0,
                                             .across_columns = 0,
                                             .staged_bytes = 8,
                                             .chosen_units = 3072,
                                             .row_tiling = {4096, 2},
                                             .wide_tiling = {1024, 1},
                                             .block_tiling = {5120, 1}};
/// The team for a row that is not reduced, where no order of additions binds it. Each turn of a
/// warp waits for memory, so teams are small. But one thread for each row of a table would store
/// parts of many sectors.
constexpr int free_team_along(int length, bool is_packed) {
  if (length <= kTinyRow) return is_packed || length <= update::kLeastTeam ? 1 : update::kLeastTeam;
  return length <= 128 ? update::kShortStrandTeam : kWarp;
}
/// A tile's last chunk may reach past its end.
constexpr int kUpdateTilePlaces = kUpdateTuning.block_tiling.size + kChunk;
constexpr int update_storage_bytes(int value_bytes) {
  return kUpdateTilePlaces * value_bytes + kVectorBytes;
}
constexpr int kUpdateTileElements = 8;
constexpr int kUpdateTileBlocks = 4;
constexpr int kUpdateThreads = 128;
constexpr int kUpdateBlocks = 6;
/// Registers that a thread fills with loads before it uses the first, and the most elements.
constexpr int kUpdateLoadedWords = 24;
constexpr int kUpdateMostElements = 16;
constexpr int kLongCodeElements = 4;
/// Up to this many of the params' numbers travel as a kernel argument.
constexpr int kSmallNumbers = 192;

}  // namespace serried::cuda
