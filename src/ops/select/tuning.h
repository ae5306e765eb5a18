// Tuning constants of top-k, sort and quantiles. They change speed, and never a result.
#pragma once

#include "runtime/tuning.h"
#include "scalar/order.h"

namespace serried::cpu {

/// Keys that a thread selects from at a time. They stay in its cache between two passes.
constexpr int64_t kSelectedSpan = 65536;
/// A line costs as much as this many values.
constexpr int64_t kSelectedLineWeight = 16;
/// A line is sorted if it has no more values than this for each of its quantiles.
constexpr int64_t kSortedQuantileLine = 32;
/// A longer line than this is not bisected whole, but first narrowed by a sample.
constexpr int64_t kBisectedLine = 4096;

}  // namespace serried::cpu

namespace serried::cuda {

/// Lines of up to kTinyLine values are ranked side by side, a value to a thread.
constexpr int kTinyLine = 16;
/// For a small k, a warp takes several lines at once, each with a team that holds it in registers.
constexpr int kSelectTeam = 8;
constexpr int kSelectTeams = kWarp / kSelectTeam;
constexpr int kTeamMostK = 16;
constexpr int kTeamLine = 256;
/// For a still smaller k, a thread takes each line of up to kThreadLine values, if a group has
/// kLeastThreadLines of them that are not tiny.
constexpr int kThreadMostK = 8;
constexpr int kThreadLine = 64;
constexpr int kLeastThreadLines = 12;
/// Values that a thread holds in a merge sort. Odd numbers keep threads in different banks.
constexpr int kWarpSortItems = 11;
constexpr int block_sort_items(int key_bytes) { return key_bytes == 8 ? 9 : 17; }
constexpr int kSmallBlockThreads = 128;
constexpr int kLargeBlockThreads = kMostBlockThreads;
/// Threads of small or large blocks that fit on a multiprocessor.
constexpr int kResidentSortThreads = 1024;
/// The largest k that a warp, a small block and a large block select.
constexpr int kWarpMostK = 64;
constexpr int kSmallMostK = 256;
constexpr int large_most_k(int key_bytes) { return key_bytes == 8 ? 2048 : 4096; }
/// So few long lines leave the GPU idle on the way down. A large block then takes each, unless k is
/// so small that a warp's steps are short too.
constexpr int kFewLongLines = 256;
constexpr int kMostKOfFewWarps = 16;
/// A block guesses its bound from this many of its candidates, if they are four times as many.
constexpr int kSampledKeys = 4096;
/// A level of more keys than this gets another above it, with the least key of every kWarp.
constexpr int longest_level(int k) { return greater(kChunk, 2 * kWarp * k); }
/// The longest line and the most values of a small call, whose rows also average a chunk at most.
constexpr int kSmallSelectLine = 16384;
constexpr int kSmallSelectValues = 65536;
constexpr int kWarpSelectLoads = 8;
constexpr int kBlockSelectLoads = 8;
constexpr int kTinyLoads = 4;
constexpr int kSelectDigitBits = 11;
constexpr int kSelectDigits = 1 << kSelectDigitBits;
constexpr int warp_select_blocks(int key_bytes) { return key_bytes == 8 ? 3 : 4; }
constexpr int kMinimaBlocks = 4;
/// Chunks of listed lines that a warp takes in turn, for one search, to find their least keys.
constexpr int kMinimaSpan = 4;
/// Values that a thread of a large block holds in a radix sort's tile. A digit's keys leave a tile
/// as one run, and the shorter those are, the more sectors get written in parts, which is slow.
constexpr int radix_items(int key_bytes) { return key_bytes == 8 ? 10 : 16; }
constexpr int radix_tile(int key_bytes) { return radix_items(key_bytes) * kLargeBlockThreads; }
/// The most blocks that count a radix sort's digits.
constexpr int kMostRadixSpans = 768;
/// With fewer lines than this for each of its lanes, a warp takes fewer, so that the GPU is filled.
constexpr int64_t kLeastSelectWarps = 16384;
/// A kernel that loops over its work gets this many times the blocks that fit on the GPU.
constexpr int kShortLineWaves = 8;
constexpr int kBlockLineWaves = 12;
constexpr int kDescendWaves = 2;
constexpr int kQuantileWaves = 3;

/// The longest lines whose quantiles a warp, a small block and a large block find. A block should
/// not have much more than its share of all `values`.
constexpr int held_keys(int key_bytes) { return key_bytes == 8 ? 512 : 1024; }
constexpr uint32_t kSmallQuantileLine = 16384;
constexpr uint32_t large_quantile_line(int64_t values) {
  return static_cast<uint32_t>(clamped<int64_t>(values / 192, 32768, 262144));
}
/// Blocks share a longer line in tickets of this many values.
constexpr uint32_t kQuantileTicket = 8192;
constexpr int quantile_loads(int key_bytes) { return key_bytes == 8 ? 8 : 16; }
/// A large block's sample of its own line. That of a long line has kSampledKeys.
constexpr int kGuessKeys = 1024;

}  // namespace serried::cuda
