// The look-back state, where blocks post the totals of chunks, and wait for each other's. Which
// totals are joined, and in what order, depends on a chunk's place in its row alone, and never on
// who came first.
#pragma once

#include "ops/scan/cuda/arguments.h"
#include "ops/scan/tuning.h"
#include "runtime/cuda/global.cuh"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

inline void report_bad_offsets(const ScanArguments& arguments) {
  if (arguments.counters != nullptr)
    *static_cast<volatile uint32_t*>(&arguments.counters->broken) = 1;
}

/// Blocks take tiles in the order they start, so that one which is waited for is running. Ends in a
/// barrier.
inline uint32_t draw_ticket(const ScanArguments& arguments) {
  __shared__ uint32_t ticket;
  if (thread_index() == 0)
    ticket =
        arguments.counters != nullptr ? atomicAdd(&arguments.counters->tickets, 1) : blockIdx.x;
  __syncthreads();
  return ticket;
}

inline Tile scan_tile(const ScanArguments& arguments, int64_t index) {
  const DirectedRows& rows = arguments.layout.rows;
  const bool found = arguments.cuts != nullptr;
  const Cut from = found ? arguments.cuts[index] : Cut{0, rows.start(0)};
  const Cut to = found ? arguments.cuts[index + 1] : Cut{rows.count, rows.start(rows.count)};
  const Tile tile(from, to, arguments.tiling);
  if (tile.rows != to.row - from.row) report_bad_offsets(arguments);
  return tile;
}

/// Brings a later tile's values and offsets into the cache. A block spends most of its life on
/// other things than loading, and those that wait for it should not wait for slow loads as well.
inline void prefetch_tile(const ScanArguments& arguments, int64_t index) {
  const ScanLayout& layout = arguments.layout;
  if (index >= arguments.tiles || arguments.places_per_cache_line == 0) return;
  const Cut from = arguments.cuts[index];
  const Cut to = arguments.cuts[index + 1];
  const int64_t end = lesser(to.value, from.value + kScanTileElements);
#pragma unroll 1
  for (int64_t place = from.value + thread_index() * arguments.places_per_cache_line; place < end;
       place += kBlockThreads * arguments.places_per_cache_line)
    prefetch(in_global<int>(layout.in.from_place(layout.rows, place, 0).address));
  const int64_t row = from.row + thread_index() * (kCacheLineBytes / sizeof(int64_t));
  if (const IndexArray& offsets = layout.rows.rows.offsets;
      offsets.data != nullptr && row <= to.row)
    prefetch(offsets.address(layout.rows.reverse ? layout.rows.count - row : row));
}

/// As DirectedRows::extent(), but where the offsets fall, the length is negative.
inline Extent signed_extent(const DirectedRows& rows, int64_t row) {
  const int64_t start = rows.start(row);
  return rows.rows.offsets.data != nullptr ? Extent{start, rows.start(row + 1) - start}
                                           : rows.extent(row);
}

/// A piece of a row that has several.
struct LongPiece {
  int64_t number;  ///< The number of its row.
  Extent row;
  uint32_t chunk;
  int begin;  ///< Counted from the tile's start.
  int length;

  [[nodiscard]] int last() const { return begin + length - 1; }
  [[nodiscard]] int64_t slot() const { return first_slot(row) + chunk; }
};

/// The slots in which one feature's totals are posted.
template <class State>
class LookBack {
 public:
  /// Code that seldom runs is kept small.
  static constexpr bool kIsRare = false;

  struct Seen {
    uint64_t words[sizeof(State) / 4];

    [[nodiscard]] State value() const {
      Words<State> halves;
#pragma unroll
      for (int i = 0; i < kWords; ++i) halves.at[i] = static_cast<uint32_t>(words[i]);
      return bit_cast<State>(halves);
    }
  };

  LookBack(const ScanArguments& arguments, int64_t feature, int64_t first_word = 0)
      : words_(arguments.words + first_word + feature * arguments.slots * kWords),
        broken_(arguments.counters->broken) {}

  /// Posts what the warp's first thread has.
  void post(int64_t slot, const State& total) const {
    if (warp_lane() == 0) post_own(slot, total);
  }

  /// Each word carries its own mark, so a reader needs no fence.
  void post_own(int64_t slot, const State& total) const {
    const auto halves = bit_cast<Words<State>>(total);
#pragma unroll
    for (int i = 0; i < kWords; ++i) words_[slot * kWords + i] = kMark | halves.at[i];
  }

  /// A thread that does not `want` a slot sees `otherwise`.
  [[nodiscard]] Seen look(int64_t slot, bool wants, const State& otherwise) const {
    const auto halves = bit_cast<Words<State>>(otherwise);
    Seen seen;
#pragma unroll
    for (int i = 0; i < kWords; ++i)
      seen.words[i] = wants ? words_[slot * kWords + i] : kMark | halves.at[i];
    return seen;
  }

  /// `seen` is what an earlier look gave. The whole warp must call, and stays together.
  [[nodiscard]] State await(int64_t slot, Seen seen) const {
#pragma unroll 1
    for (int tries = 1;; ++tries) {
      uint64_t marks = kMark;
#pragma unroll
      for (const uint64_t word : seen.words) marks &= word;
      if (__all_sync(kWholeWarp, marks != 0 || (tries % kTriesPerCheck == 0 && broken_ != 0)))
        return seen.value();
      __nanosleep(kScanPauseNanoseconds);
      seen = look(slot, marks == 0, seen.value());
      meet_again();
    }
  }

 private:
  static constexpr int kWords = sizeof(State) / 4;
  static constexpr uint64_t kMark = uint64_t{1} << 32;
  static constexpr int kTriesPerCheck = 16;

  volatile uint64_t* words_;
  const volatile uint32_t& broken_;
};

/// Joins the values of the first `count` threads, left to right. The others must hold the identity,
/// and the whole warp must call.
template <int kAtOnce, class State, class Combine>
State join_lanes(State start, State own, int count, Combine combine) {
#pragma unroll 1
  for (int first = 0; first < count; first += kAtOnce) {
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n) start = combine(start, shuffle(own, first + n));
  }
  return start;
}

/// Calls `visit(level, the lane's slot in the chunk's group, how many are earlier, the group's
/// slot)` for the levels on which something comes before the chunk.
template <bool kIsRare, class Visit>
void for_each_level(const LongPiece& piece, Visit visit) {
  ChunkLevel level = ChunkLevel::of(piece.row);
  uint32_t own = piece.chunk;
#pragma unroll(kIsRare ? 1 : kChunkLevels)
  for (int i = 0; i < kChunkLevels; ++i, level = level.above(), own /= kScanGroup) {
    const auto earlier = static_cast<int>(own % kScanGroup);
    if (earlier > 0)
      visit(i, level.first + (own - earlier + warp_lane()), earlier,
            level.above().first + own / kScanGroup);
  }
}

/// Calls `use(level, the lane's total or else `start`, how many are earlier)`, from the lowest
/// level up. That gives a function for the total of the whole group. If the chunk completes the
/// group, this is posted before the next wait, so that no wait builds on another. The whole warp
/// must call.
template <class Posted, class State, class Use>
void await_earlier(const Posted& look_back, const LongPiece& piece, State start, Use use) {
  typename Posted::Seen seen[kChunkLevels] = {};
  for_each_level<Posted::kIsRare>(piece, [&](int i, int64_t slot, int earlier, int64_t /*above*/) {
    seen[i] = look_back.look(slot, warp_lane() < earlier, start);
  });
  // As many groups end with this chunk as the next one's number has zeros at its end.
  const uint32_t next = piece.chunk + 1;
  const int completed = next < ChunkLevel::of(piece.row).count
                            ? (__ffs(static_cast<int>(next)) - 1) / kScanGroupBits
                            : 0;
  for_each_level<Posted::kIsRare>(piece, [&](int i, int64_t slot, int earlier, int64_t above) {
    const auto total = use(i, look_back.await(slot, seen[i]), earlier);
    if (i < completed) look_back.post(above, total());
  });
}

/// On each level, joins what comes before the chunk in its group. The whole warp must call.
template <class Reducer, class Posted, class State>
void find_carries(const Posted& look_back, const LongPiece& piece, State start, State total,
                  State* carries) {
#pragma unroll
  for (int i = 0; i < kChunkLevels; ++i) carries[i] = start;
  await_earlier(look_back, piece, start, [&](int i, State own, int earlier) {
    carries[i] = join_lanes<Posted::kIsRare ? 1 : 8>(start, own, earlier, Reducer::combine);
    return [&, i] { return total = Reducer::combine(carries[i], total); };
  });
}

/// The y that enters a chunk of a sum with a decay. The whole warp must call.
template <class Rule, class Total>
auto find_entering(const Rule& rule, const LookBack<Total>& look_back, const LongPiece& piece,
                   Total total) {
  Total totals[kChunkLevels] = {};
  await_earlier(look_back, piece, rule.none(), [&](int i, Total own, int earlier) {
    totals[i] = own;
    return [&, i, earlier] {
      Total before = rule.none();
#pragma unroll 1
      for (int lane = 0; lane < earlier; ++lane)
        before = rule.join(before, shuffle(totals[i], lane), i + 1);
      return total = rule.join(before, total, i + 1);
    };
  });
  typename Rule::Value y = 0;
#pragma unroll
  for (int i = kChunkLevels - 1; i >= 0; --i) {
    const auto earlier = static_cast<int>((piece.chunk >> i * kScanGroupBits) % kScanGroup);
#pragma unroll(Rule::kVaries ? 1 : 4)
    for (int lane = 0; lane < earlier; ++lane) y = rule.carry(y, shuffle(totals[i], lane), i + 1);
  }
  return y;
}

/// Joins the values of all threads, and gives each the result. The whole warp must call.
template <class State, class Combine>
State join_warp(State own, Combine combine) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    own = combine(own, __shfl_xor_sync(kWholeWarp, own, distance));
  return own;
}

}  // namespace serried::cuda
