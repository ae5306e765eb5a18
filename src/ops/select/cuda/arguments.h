// What the host hands to the kernels of top-k, sort and quantiles, and the shared memory that it
// reserves.
#pragma once

#include "ops/select/quantile_rule.h"
#include "ops/select/selection.h"
#include "ops/select/tuning.h"

namespace serried::cuda {

/// A line that waits for a later kernel. A long one has a ticket for each chunk or radix tile.
struct Listed {
  int64_t line;
  uint32_t first_ticket;
  uint32_t tickets;  ///< 0 if bad offsets left no room for them.
};

/// Lines in any order, with their tickets numbered in that order. Without `entries`, it holds all
/// lines of the call, each with `tickets_each`.
struct LineList {
  Listed* entries;
  unsigned long long* totals;  ///< Tickets in the high half, and entries in the low one.
  int64_t capacity;
  int64_t most_tickets;
  uint32_t tickets_each;
  uint32_t ticket_length;

  [[nodiscard]] int64_t count() const {
    return entries == nullptr ? capacity
                              : lesser(int64_t{static_cast<uint32_t>(*totals)}, capacity);
  }
  [[nodiscard]] int64_t tickets() const {
    return entries == nullptr ? most_tickets
                              : lesser(static_cast<int64_t>(*totals >> 32), most_tickets);
  }
  Listed operator[](int64_t i) const {
    return entries == nullptr ? Listed{i, static_cast<uint32_t>(i * tickets_each), tickets_each}
                              : entries[i];
  }
};

/// Which kernel takes a line, by its length. After a kernel with teams, warps stand in for small
/// blocks.
enum LineClass : unsigned char { kSmallBlockLines, kLargeBlockLines, kLongLines, kLineClasses };

/// Level 0 is a line, and each level above has the least key of every kWarp of the one below. The
/// k smallest keys of a level lie under the k smallest of the next.
constexpr int kLevels = 5;

/// Ping-pong buffers and digit counts.
struct RadixScratch {
  int passes;
  int digit_bits;
  void* keys[2];  ///< Where the second is null, the values' output stands in.
  uint32_t* indices[2];
  uint32_t* next_ticket;
  uint32_t* tile_starts;  ///< Where each digit of each tile goes.
  uint32_t* line_ends;    ///< The digit counts of each line's tiles in its last span.
  /// Those of each span's last line, if that goes on in the next; then their running sums.
  uint32_t* span_ends;
};

struct SelectArguments {
  Selection selection;
  /// Lines that are longer than a class's start belong to that class, or to a later one.
  uint32_t class_starts[kLineClasses];
  uint32_t longest_level;
  int lines_per_warp;
  int64_t line_count;
  LineList lists[kLineClasses];
  void* levels[kLevels];  ///< By ticket: kWarp keys for level 1, and one for each above it.
  RadixScratch radix;
};

struct QuantileArguments {
  SelectArguments lines;
  QuantileRule rule;
  void* searches;  ///< A Search for each long line.
};

/// Numbers among which the one with some rank lies.
template <class Key>
struct Range {
  Key low;
  Key high;
  uint32_t before;   ///< How many lie below it.
  uint32_t through;  ///< How many lie below it or in it, at most.
};

/// How far the search for a quantile of a line has come.
template <class Key>
struct Search {  // NOLINT(*-tagged-union-member-count): it miscounts the phases of a template
  enum class Phase : unsigned char { counting, gathering, done };

  /// What threads add up in a pass.
  struct Findings {
    /// From the end of the range to the next key, in the type that atomics take.
    Either<sizeof(Key) == 8, unsigned long long, Key> beyond;
    uint32_t below;
    uint32_t below_highest;
    uint32_t gathered;
    uint32_t tickets;
  };

  Phase phase;
  Range<Key> range;
  Rank rank;
  Findings findings;
  union {
    alignas(kVectorBytes) uint32_t counts[kSelectDigits];
    Key gathered[held_keys(sizeof(Key))];
  };
};

/// A merge sort ends each run with a sentinel, and may read a thread's worth past the last.
constexpr int sort_capacity(int threads, int items) { return threads * (items + 1) + items + 1; }

/// What is left of a team's line, in its order, and then sorted.
template <class Key>
struct TeamStorage {
  alignas(kVectorBytes) Key keys[kWarp];
  Ranked<Key> sorted[kWarp];
  uint8_t indices[kWarp];
};

/// kTinyLine keys for each lane's line, and then a spare one for each lane.
template <class Key>
struct TinyStorage {
  alignas(kVectorBytes) Key keys[kWarp * kTinyLine + kWarp];
  uint16_t places[kWarp * kTinyLine];  ///< In `keys`, of each tiny line's each value.
};

/// For each lane's line. The spare place keeps lanes in different banks.
template <class Key>
union ThreadStorage {
  Key runs[kWarp][kThreadMostK + 1];
  Ranked<Key> sorted[kWarp][kThreadMostK + 1];
};

template <class Key>
struct SelectorStorage {
  Ranked<Key> entries[sort_capacity(kWarp, kWarpSortItems)];
  uint32_t parents[kWarpMostK];
};

template <class Key>
struct TeamsStorage {
  TeamStorage<Key> teams[kSelectTeams];
  uint8_t order[kWarp + kSelectTeams - 1];  ///< The order in which teams take lines.
};

/// What a warp remembers from one group of lines to the next. Teams leave no registers for it.
struct WarpNotes {
  int waiting;  ///< How many lines wait for a team.
  bool saw_ties;
};

template <class Bits, bool kTeams = false>
struct WarpStorage {
  WarpNotes notes;
  union {
    int64_t gathered_lines[kWarp];
    TinyStorage<KeyOf<Bits>> tiny;
    ThreadStorage<KeyOf<Bits>> threads;
    Either<kTeams, TeamsStorage<KeyOf<Bits>>, SelectorStorage<KeyOf<Bits>>> longer;
  };
  /// Each lane's line, and then those that wait for more, so that every team has one.
  Line<Bits> lines[kTeams ? kWarp + kSelectTeams - 1 : kWarp];
};

template <class Key, int kThreads>
struct SortStorage {
  static constexpr int kItems = block_sort_items(sizeof(Key));
  Ranked<Key> entries[sort_capacity(kThreads, kItems)];
};

template <class Key, int kThreads>
struct SelectStorage {
  static constexpr int kItems = SortStorage<Key, kThreads>::kItems;
  static constexpr int kMostK =
      kThreads == kSmallBlockThreads ? kSmallMostK : large_most_k(sizeof(Key));
  static constexpr uint32_t kMostParents = kMostK + kMostK / 4;
  static_assert(kMostParents >= kMostK + kMostK / 8 + kWarp);

  // Digits are counted before entries are collected, and both would not fit into 99 kB.
  union {
    uint32_t histogram[kSelectDigits];
    SortStorage<Key, kThreads> sorted;
  };
  uint32_t parents[kMostParents];
};

constexpr int kRadixDigits = 256;
static_assert(kRadixDigits == kBlockThreads, "a thread keeps each digit's counts");
constexpr int kSummedDigits = 8;  // whose counts fill a sector

template <class Bits>
struct RadixStorage {
  Bits keys[radix_tile(sizeof(Bits))];
  uint32_t indices[radix_tile(sizeof(Bits))];
  uint16_t counts[kLargeBlockThreads / kWarp][kRadixDigits];
  uint32_t shifts[kRadixDigits];  ///< From a place in the tile to one in the line.
};

}  // namespace serried::cuda
