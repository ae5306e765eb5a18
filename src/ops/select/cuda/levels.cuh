// A long line's levels of least keys, and the way down through them to its k smallest. Building
// them is the only pass over all of its values, and takes the same time whatever those are.
#pragma once

#include "ops/select/cuda/arguments.h"
#include "ops/select/cuda/small_sorts.cuh"
#include "ops/select/tuning.h"
#include "runtime/cuda/global.cuh"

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

  /// `absent` is 0 or all ones. A mask, since the compiler would branch around the key.
  [[nodiscard]] Ranked<KeyOf<Bits>> ranked(uint32_t index, Bits loaded, int32_t absent) const {
    return {index | absent, rule.key(loaded) | static_cast<KeyOf<Bits>>(int64_t{absent})};
  }
  [[nodiscard]] int32_t absence(uint32_t index) const { return index < line.length ? 0 : -1; }
};

/// The levels of one listed line.
template <class Bits, bool kWalked>
struct Levels {
  const SelectArguments& arguments;
  const Line<Bits>& line;
  uint32_t first_ticket;

  [[nodiscard]] uint32_t length(int level) const {
    return ((line.length - 1) >> (level * kLevelShift)) + 1;
  }

  [[nodiscard]] int top() const {
    int level = 0;
    while (level + 1 < kLevels && length(level) > arguments.longest_level) ++level;
    return level;
  }

  [[nodiscard]] Bits* in_scratch(int level) const {
    return static_cast<Bits*>(arguments.levels[level]) +
           int64_t{first_ticket} * (level == 1 ? kWarp : 1);
  }

  [[nodiscard]] Keys<Bits, kWalked> keys(int level) const {
    if (level == 0) return {line, arguments.selection.rule};
    return Keys<Bits, kWalked>::stored(in_scratch(level), length(level));
  }
};

/// The keys that a step down looks at: a whole level, the groups under some `parents`, or a sample
/// of its groups.
template <class Bits, bool kWalked>
struct Candidates {
  Keys<Bits, kWalked> keys;
  const uint32_t* parents;  ///< Null if there is none.
  uint32_t count;
  uint32_t spacing = 1;  ///< The distance between groups, if there are no parents.

  /// Each of kThreads threads reads kCount candidates, from `done` on. Those that do not exist are
  /// Ranked::end().
  template <int kThreads, int kCount>
  void read(uint32_t done, Ranked<KeyOf<Bits>> (&entries)[kCount]) const {
    const uint32_t first = done + thread_index() % kThreads;
    Bits loaded[kCount];
    if (kWalked || parents != nullptr || spacing != 1) {
      uint32_t indices[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        indices[i] = (first / kWarp + i * (kThreads / kWarp)) * spacing;
      if (parents != nullptr) {
#pragma unroll
        for (int i = 0; i < kCount; ++i)
          indices[i] = parents[lesser(indices[i], count / kWarp - 1)];
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        indices[i] = first + i * kThreads < count ? indices[i] * kWarp + first % kWarp : ~0U;
        loaded[i] = keys.load(indices[i]);
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        entries[i] = keys.ranked(indices[i], loaded[i], keys.absence(indices[i]));
      return;
    }
    const Bits* data = as_global(keys.line.data + first);
    const auto read_adjacent = [&](auto absence) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) loaded[i] = absence(i) == 0 ? data[i * kThreads] : Bits{};
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        entries[i] = keys.ranked(first + i * kThreads, loaded[i], absence(i));
    };
    if (count - done >= kThreads * kCount) return read_adjacent([](int) { return 0; });
    const auto last = static_cast<int32_t>(count - 1 - first);
    read_adjacent([last](int i) { return (last - i * kThreads) >> 31; });
  }

  /// Calls `visit` with each batch of a thread's candidates, from `done` on. Whole warps call it
  /// together.
  template <int kThreads, int kCount, class Visit>
  void for_each_batch(uint32_t done, Visit visit) const {
#pragma unroll 1
    for (; done < count; done += kCount * kThreads) {
      Ranked<KeyOf<Bits>> batch[kCount];
      read<kThreads>(done, batch);
      visit(batch);
    }
  }
};

/// Counts the entries that do not come after `bound`.
template <class Entry, int kLoads>
int passing(const Entry (&batch)[kLoads], Entry bound) {
  Tally failing;
#pragma unroll
  for (int i = 0; i < kLoads; ++i)
    failing.add_if_less(bound, batch[i]);  // NOLINT(*-loop-convert): a range would stay a loop
  return kLoads - failing.count();
}

/// Writes a line's results. The whole team calls, and may then use `sorted` for something else.
template <int kThreads, bool kWalked, class Bits>
void emit_line(const Selection& selection, const Line<Bits>& line,
               const Ranked<KeyOf<Bits>>* sorted) {
#pragma unroll 1
  for (uint32_t place = thread_index() % kThreads; place < line.k; place += kThreads) {
    const auto chosen = sorted[place];
    if (chosen.index < line.length) selection.emit<kWalked>(line, place, chosen);
  }
  sync_team<kThreads>();
}

/// Writes a line's results, starting from level `top`. `team.select(candidates, k, bound, last)`
/// leaves all that pass a lower `bound` in `team.entries`, and gives their number, which is at
/// least k. On the `last` level it sorts them.
template <int kThreads, class Team, class Bits, bool kWalked>
void select_line(const Team& team, const Levels<Bits, kWalked>& levels, int top) {
  auto bound = Ranked<KeyOf<Bits>>::last_of(kHighest<Bits>);
  Candidates<Bits, kWalked> candidates{levels.keys(top), nullptr, levels.length(top)};
#pragma unroll 1
  for (int level = top;; --level) {
    const uint32_t held = team.select(candidates, levels.line.k, bound, level == 0);
    if (level == 0) break;
    candidates = {levels.keys(level - 1), team.parents, held * kWarp};
    for (uint32_t i = thread_index() % kThreads; i < held; i += kThreads) {
      const auto parent = static_cast<uint32_t>(team.entries[i].index);
      team.parents[i] = parent;
      if constexpr (!kWalked) {
        // All groups are on their way while the first are looked at.
        const Line<Bits>& below = candidates.keys.line;
        prefetch(below.data + lesser(parent * kWarp, below.length - 1));
        prefetch(below.data + lesser(parent * kWarp + kWarp - 1, below.length - 1));
      }
    }
    sync_team<kThreads>();
    // Each of those groups has a key that passes.
    bound.index =
        lesser(static_cast<uint32_t>(bound.index), levels.length(level) - 1) * kWarp + kWarp - 1;
  }
  emit_line<kThreads, kWalked>(levels.arguments.selection, levels.line, team.entries);
}

/// This block's equal share of a list's tickets.
struct TicketSpan {
  int64_t length;
  int64_t first;
  int64_t end;

  explicit TicketSpan(const LineList& list) {
    const int64_t tickets = list.tickets();
    length = ceil_div(tickets, int64_t{gridDim.x});
    first = blockIdx.x * length;
    end = lesser(first + length, tickets);
  }
};

/// Calls `visit(position in the list, its entry, first, end)` for each line's own tickets among
/// those from `first` up to `end`. The whole warp must call.
template <class Visit>
void for_each_listed_line(const LineList& list, int64_t first, int64_t end, Visit visit) {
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

/// A warp reads one chunk of a level, and writes its share of the two above.
template <class Bits, bool kWalked>
void find_least_keys(const Levels<Bits, kWalked>& levels, int level, uint32_t chunk) {
  using Key = KeyOf<Bits>;
  constexpr int kLoads = sizeof(Bits) == 8 ? kWarp / 2 : kWarp;
  const Keys<Bits, kWalked> keys = levels.keys(level);
  const uint32_t first = chunk * kChunk + warp_lane();
  Key own = kHighest<Bits>;
  if (!kWalked && keys.line.length - chunk * kChunk >= kChunk) {
    const Bits* data = as_global(keys.line.data + first);
#pragma unroll 1
    for (int done = 0; done < kWarp; done += kLoads) {
      Bits loaded[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) loaded[i] = data[(done + i) * kWarp];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const Key least = warp_least(keys.rule.key(loaded[i]));
        if (warp_lane() - done == i) own = least;
      }
    }
  } else {
    const Candidates<Bits, kWalked> all{keys, nullptr, keys.line.length};
#pragma unroll 1
    for (int done = 0; done < kWarp && chunk * kChunk + done * kWarp < all.count;
         done += kWarpSelectLoads) {
      Ranked<Key> entries[kWarpSelectLoads];
      all.template read<kWarp>(chunk * kChunk + done * kWarp, entries);
#pragma unroll
      for (int i = 0; i < kWarpSelectLoads; ++i) {
        const Key least = warp_least(entries[i].key);
        if (warp_lane() - done == i) own = least;
      }
    }
  }
  const uint32_t group = chunk * kWarp + warp_lane();
  if (group < levels.length(level + 1)) levels.in_scratch(level + 1)[group] = own;
  const Key least = warp_least(own);
  if (warp_lane() == 0) levels.in_scratch(level + 2)[chunk] = least;
}

/// A ticket is a chunk of level 0, and warps are `spacing` tickets apart. A chunk of level 2 covers
/// kChunk tickets, and is taken by the warp at every half of that many, since lines start anywhere.
template <class Bits, bool kWalked>
__global__ __launch_bounds__(kBlockThreads, kMinimaBlocks) void find_levels(
    const __grid_constant__ SelectArguments arguments, int level, int spacing) {
  await_previous_kernel();
  const LineList& list = arguments.lists[kLongLines];
  const int64_t first = grid_warp() * spacing;
  const int64_t end = lesser(first + (level == 0 ? spacing : 1), list.tickets());
  for_each_listed_line(list, first, end, [&](int64_t, Listed entry, uint32_t from, uint32_t to) {
    const Line<Bits> line = arguments.selection.line<Bits>(entry.line);
    const Levels<Bits, kWalked> levels{arguments, line, entry.first_ticket};
    if (level != 0) {
      from /= kChunk / 2;
      to = levels.top() > level && from * kChunk < levels.length(level) ? from + 1 : from;
    }
#pragma unroll 1
    for (uint32_t chunk = from; chunk < to; ++chunk) find_least_keys(levels, level, chunk);
  });
}

}  // namespace serried::cuda
