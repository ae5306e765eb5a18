// A line's levels of least keys, and the way down through them to its k smallest.
#pragma once

#include "cuda/kernels/global.cuh"
#include "cuda/kernels/merge_sort.cuh"
#include "cuda/kernels/select_arguments.h"

namespace serried::cuda {

constexpr int kLevelShift = 5;
static_assert(1 << kLevelShift == kWarp && kWarp * kWarp == kChunk);

template <bool kWalked, class Bits>
Bits load_element(const Line<Bits>& line, uint32_t index) {
  return *as_global(line.data + line.template offset<kWalked>(index));
}

/// Keys to read: those of a line, or of a level or a buffer in scratch.
template <class Bits, bool kWalked>
struct Keys {
  Line<Bits> line;
  KeyRule rule;

  static Keys stored(const Bits* keys, uint32_t count) {
    return {{keys, nullptr, nullptr, nullptr, count, 0}, KeyRule{}};
  }

  [[nodiscard]] Bits load(uint32_t index) const {
    return index < line.length ? load_element<kWalked>(line, index) : Bits{};
  }

  [[nodiscard]] Ranked<KeyOf<Bits>> ranked(uint32_t index, Bits loaded) const {
    using Entry = Ranked<KeyOf<Bits>>;
    return index < line.length ? Entry{index, rule.key(loaded)} : Entry::end();
  }
};

/// The levels of one listed line.
template <class Bits, bool kWalked>
struct Levels {
  const SelectArguments& arguments;
  Line<Bits> line;
  uint32_t first_ticket;

  [[nodiscard]] uint32_t length(int level) const {
    return ((line.length - 1) >> (level * kLevelShift)) + 1;
  }

  [[nodiscard]] int top() const {
    int level = 0;
    while (level + 1 < kLevels && length(level) > arguments.longest_level) ++level;
    return level;
  }

  [[nodiscard]] Bits* storage(int level) const {
    return static_cast<Bits*>(arguments.levels[level]) +
           int64_t{first_ticket} * (level == 1 ? kWarp : 1);
  }

  [[nodiscard]] Keys<Bits, kWalked> keys(int level) const {
    if (level == 0) return {line, arguments.selection.rule};
    return Keys<Bits, kWalked>::stored(storage(level), length(level));
  }
};

/// The keys that a step down looks at: a whole level, or the groups under some `parents`.
template <class Bits, bool kWalked>
struct Candidates {
  Keys<Bits, kWalked> keys;
  const uint32_t* parents;  ///< Or null.
  uint32_t count;

  /// Reads kCount candidates that lie kStride apart. Those that do not exist are Ranked::end().
  template <int kStride, int kCount>
  void read(uint32_t first, Ranked<KeyOf<Bits>> (&entries)[kCount]) const {
    uint32_t indices[kCount];
    Bits loaded[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const uint32_t at = first + i * kStride;
      indices[i] = parents == nullptr ? at
                   : at < count       ? parents[at / kWarp] * kWarp + at % kWarp
                                      : ~0U;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) loaded[i] = keys.load(indices[i]);
#pragma unroll
    for (int i = 0; i < kCount; ++i) entries[i] = keys.ranked(indices[i], loaded[i]);
  }
};

/// Writes a line's results, starting from level `top`. `team.select(candidates, k, bound)` leaves
/// the k smallest at the front of `team.entries`, sorted, given that none comes after `bound`.
template <int kThreads, class Team, class Bits, bool kWalked>
void select_line(const Team& team, const Levels<Bits, kWalked>& levels, int top) {
  using Entry = Ranked<KeyOf<Bits>>;
  const uint32_t k = levels.line.k;
  const uint32_t thread = thread_index() % kThreads;
  Entry bound = Entry::last_of(kHighest<Bits>);
#pragma unroll 1
  for (int level = top;; --level) {
    const Keys<Bits, kWalked> keys = levels.keys(level);
    team.select(level == top ? Candidates<Bits, kWalked>{keys, nullptr, keys.line.length}
                             : Candidates<Bits, kWalked>{keys, team.parents, k * kWarp},
                k, bound);
    if (level == 0) break;
    for (uint32_t i = thread; i < k; i += kThreads) team.parents[i] = team.entries[i].index;
    // Each of the k groups has a key that is no later than the last group's least.
    bound = team.entries[k - 1];
    bound.index = bound.index * kWarp + kWarp - 1;
    sync_team<kThreads>();
  }
#pragma unroll 1
  for (uint32_t place = thread; place < k; place += kThreads) {
    const Entry chosen = team.entries[place];
    if (chosen.index < levels.line.length)
      levels.arguments.selection.template emit<kWalked>(levels.line, place, chosen);
  }
  sync_team<kThreads>();
}

/// Calls `visit(position in the list, its entry, first, end)` for each line's own tickets among
/// those from `first` up to `end`. The whole warp must call.
template <class Visit>
void for_each_piece(const LineList& list, int64_t first, int64_t end, Visit visit) {
  const int64_t count = list.count();
  if (first >= end || count == 0) return;
  int64_t at = list.entries == nullptr
                   ? static_cast<uint32_t>(first) / list.tickets_each
                   : last_started(count, first, TeamProbe<kWarp>{},
                                  [&](int64_t i) { return list[i].first_ticket; });
#pragma unroll 1
  for (; at < count; ++at) {
    const Listed entry = list[at];
    const int64_t from = greater(first - entry.first_ticket, 0L);
    const int64_t to = lesser(end - entry.first_ticket, int64_t{entry.tickets});
    if (from < to) visit(at, entry, static_cast<uint32_t>(from), static_cast<uint32_t>(to));
    if (int64_t{entry.first_ticket} + entry.tickets >= end) return;
  }
}

}  // namespace serried::cuda
