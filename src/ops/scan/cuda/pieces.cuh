// A tile as *pieces*: its short rows, and the chunks of its long ones. Each thread takes a run of
// kScanGroup places wherever the pieces lie, so their lengths do not matter to the speed.
#pragma once

#include "ops/scan/cuda/look_back.cuh"
#include "ops/scan/cuda/tile.cuh"
#include "ops/scan/tuning.h"
#include "runtime/cuda/block.cuh"

namespace serried::cuda {

struct PiecePlan {
  static constexpr int kMostLong = 2 * kScanTileElements / kChunk + 2;

  uint32_t ends[kBlockThreads];  ///< A bit for each place that is the last of a piece.
  uint32_t long_ends[kBlockThreads];
  Queue<LongPiece, kMostLong> long_pieces;  ///< Those of one row follow each other, in order.

  int falling_offsets;

  /// With bad offsets, pieces could overlap, and so they are left as they are.
  [[nodiscard]] int long_count() const { return falling_offsets == 0 ? long_pieces.size() : 0; }

  /// Needs a barrier before fill().
  void clear() {
    ends[thread_index()] = long_ends[thread_index()] = 0;
    if (thread_index() == 0) long_pieces.pushed = falling_offsets = 0;
  }

  /// Needs a barrier before the plan is read. The last warp starts, as it seldom has values to
  /// load.
  void fill(const ScanArguments& arguments, const Tile& tile) {
    constexpr int kAtOnce = 4;
    const DirectedRows& rows = arguments.layout.rows;
#pragma unroll 1
    for (int first = kBlockThreads - 1 - thread_index() - (tile.first_row > 0 ? 1 : 0);
         first < tile.rows; first += kAtOnce * kBlockThreads) {
      Extent extents[kAtOnce] = {};
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        if (first + n * kBlockThreads < tile.rows)
          extents[n] = signed_extent(rows, tile.first_row + first + n * kBlockThreads);
      }
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        if (extents[n].length != 0) add_row(arguments, tile, first + n * kBlockThreads, extents[n]);
      }
    }
  }

 private:
  static void mark(uint32_t* bits, int place) {
    atomicOr(&bits[place / kScanGroup], 1U << (place % kScanGroup));
  }

  void add_row(const ScanArguments& arguments, const Tile& tile, int i, Extent row) {
    const int64_t begin = row.start - tile.first_value;
    // What lies between the rows of a Padded counts as a piece too.
    if (arguments.layout.rows.rows.lengths.data != nullptr && begin > 0 && begin <= tile.values)
      mark(ends, static_cast<int>(begin) - 1);
    if (static_cast<uint64_t>(row.length) > kChunk)
      return add_long_row(arguments, tile, tile.first_row + i, row);
    const int64_t last = begin + row.length - 1;
    if (last >= 0 && last < tile.values) mark(ends, static_cast<int>(last));
  }

  __attribute__((noinline)) void add_long_row(const ScanArguments& arguments, Tile tile,
                                              int64_t number, Extent row) {
    if (row.length < 0) {
      atomicAdd(&falling_offsets, 1);
      return report_bad_offsets(arguments);
    }
    const Extent owned = tile.owned(row);
    const auto begin = static_cast<int>(row.start + owned.start - tile.first_value);
    const auto length = static_cast<int>(owned.length);
    long_pieces.push(ceil_div(length, kChunk), [&](int i) {
      const LongPiece piece{number, row, static_cast<uint32_t>(owned.start / kChunk + i),
                            begin + i * kChunk, lesser(length - i * kChunk, kChunk)};
      mark(ends, piece.last());
      mark(long_ends, piece.last());
      return piece;
    });
  }
};

/// A thread's run. A piece is scanned in *segments* of kScanGroup from its own start, so each run
/// has the end of at least one, and the segments of a piece end in runs that follow each other.
template <int kWidth>
struct Run {
  static constexpr int kRuns = kBlockThreads / kWidth;

  uint32_t ends;         ///< A bit for each place that ends a piece.
  uint32_t breaks;       ///< A bit for each place that ends a segment.
  int earlier_segments;  ///< How many of its first piece's segments end before the run.

  static int feature() { return thread_index() / kRuns; }
  static int number() { return thread_index() % kRuns; }

  /// The whole warp must call.
  explicit Run(const PiecePlan& plan) : ends(plan.ends[number()]) {
    const uint64_t marked =
        uint64_t{__ballot_sync(kWholeWarp, ends != 0)} << kWarp |
        __ballot_sync(kWholeWarp, number() >= kWarp && plan.ends[number() - kWarp] != 0);
    const uint64_t before = marked << 1 << (kWarp - 1 - warp_lane());
    const int clear_runs = __clzll(static_cast<int64_t>(before));
    // Only in a gap, or past the tile's end, can this pass a chunk.
    const int passed =
        (before == 0 ? number() * kScanGroup
                     : clear_runs * kScanGroup + __clz(plan.ends[number() - 1 - clear_runs])) %
        kChunk;
    const uint32_t full_segment = 1U << (kScanGroup - 1 - passed % kScanGroup);
    breaks = ends | ((ends & (full_segment - 1)) == 0 ? full_segment : 0);
    earlier_segments = passed / kScanGroup;
  }

  [[nodiscard]] int first_break() const { return __ffs(static_cast<int>(breaks)) - 1; }
  static bool has(uint32_t bits, int i) { return (bits >> i & 1) != 0; }

  /// The last place of the piece that is open where the run ends. The whole warp must call.
  [[nodiscard]] int next_end(const PiecePlan& plan) const {
    const uint64_t marked =
        uint64_t{
            __ballot_sync(kWholeWarp, number() + kWarp < kRuns && plan.ends[number() + kWarp] != 0)}
            << kWarp |
        __ballot_sync(kWholeWarp, ends != 0);
    const int ahead = __ffsll(static_cast<int64_t>(marked >> 1 >> warp_lane()));
    return ahead == 0 ? 0
                      : (number() + ahead) * kScanGroup +
                            __ffs(static_cast<int>(plan.ends[number() + ahead])) - 1;
  }

  /// Folds what follows the run's last break, and hands that to the next thread. Gives what the
  /// thread before handed over, from which this run's first segment starts. Has a barrier.
  template <class State, class Step>
  State hand_over(State start, bool active, State* tails, Step step) const {
    State tail = start;
    const int last_break = kScanGroup - 1 - __clz(breaks);
    if (__any_sync(kWholeWarp, active && last_break + 1 < kScanGroup)) {
#pragma unroll
      for (int i = 1; i < kScanGroup; ++i) {
        const State stepped = step(tail, i);
        if (i > last_break) tail = stepped;
      }
    }
    tails[thread_index()] = tail;
    __syncthreads();
    return number() == 0 ? start : tails[thread_index() - 1];
  }

  /// Folds the run up to its first break. The whole warp must call.
  template <class State, class Step>
  [[nodiscard]] State fold_first_segment(State state, bool active, Step step) const {
    const int last = first_break();
    if (active && is_aligned()) {
#pragma unroll
      for (int i = 0; i < kScanGroup; ++i) state = step(state, i);
    } else if (active) {
#pragma unroll
      for (int i = 0; i < kScanGroup; ++i) {
        const State stepped = step(state, i);
        if (i <= last) state = stepped;
      }
    }
    return state;
  }

  /// Whether each of the warp's runs is one segment, as in the chunks of a long row. The whole warp
  /// must call.
  [[nodiscard]] bool is_aligned() const {
    return __all_sync(kWholeWarp, breaks == 1U << (kScanGroup - 1));
  }

  /// Joins the totals of the first segments of `count` runs before this one, left to right. The
  /// whole warp must call.
  template <class State, class Combine>
  static State join_earlier(State start, const State* totals, int count, Combine combine) {
    constexpr int kAtOnce = 8;
#pragma unroll 1
    for (int back = ceil_div(__reduce_max_sync(kWholeWarp, count), kAtOnce) * kAtOnce; back > 0;
         back -= kAtOnce) {
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        if (back - count <= n) start = combine(start, totals[thread_index() - back + n]);
      }
    }
    return start;
  }
};

/// Calls `work(tile)` for the block's tile, with its values loaded and its pieces planned.
template <class In, class Value, int kWidth, bool kPacked, class Work>
void with_tile(const ScanArguments& arguments, PiecePlan& plan, Work work) {
  await_previous_kernel();
  plan.clear();
  const uint32_t ticket = draw_ticket(arguments);
  Tile tile = scan_tile(arguments, ticket);
  prefetch_tile(arguments, ticket + kScanTilesAhead);
  tile.values = lesser(tile.values, TileStorage<Value, kWidth>::kPlaces);

  TileMover<Value, kWidth, kPacked>(arguments.layout, arguments.layout.in, tile, 0, tile.values)
      .template load<In>();
  plan.fill(arguments, tile);
  __syncthreads();
  if (tile.values > 0) work(tile);
}

/// Stores the tile's places from `begin` up to `end`, as they are in the storage.
template <class Out, class Value, int kWidth, bool kPacked>
void store_tile(const ScanLayout& layout, const Tile& tile, int begin, int end) {
  TileMover<Value, kWidth, kPacked>(layout, layout.out, tile, begin, end)
      .template store<Out>([](Value value) { return value; });
}

/// A warp's share of the tile's long pieces.
template <class State, int kWidth>
struct OwnLongPieces {
  const ScanArguments& arguments;
  const PiecePlan& plan;

  /// Calls `visit(piece, feature, that feature's LookBack)`.
  template <class Visit>
  void each(Visit visit) const {
#pragma unroll 1
    for (int job = agreed_warp(); job < plan.long_count() * kWidth; job += kBlockThreads / kWarp) {
      const int feature = job % kWidth;
      visit(plan.long_pieces.items[job / kWidth], feature, LookBack<State>(arguments, feature));
    }
  }
};

}  // namespace serried::cuda
