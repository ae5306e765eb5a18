// Quantiles of lines that no warp holds. Passes over a line count digits, until few keys are left
// in the range that holds the rank. One more pass gathers those for a warp.
#pragma once

#include "ops/select/cuda/by_blocks.cuh"
#include "ops/select/cuda/quantile_by_warps.cuh"

namespace serried::cuda {

/// A block's part in the search for one quantile of one line. The whole block makes every call.
///
/// The highest key is never counted, but is what lies above all the others. So are the keys that
/// stand in for places past the line's end, which therefore need no test.
template <class Bits, bool kWalked, int kThreads>
struct BlockSearch {
  using Key = KeyOf<Bits>;
  using Counts = DigitCounts<Key, kThreads>;
  using Phase = typename Search<Key>::Phase;

  const QuantileArguments& arguments;
  const Line<Bits>& line;
  int64_t index;
  int64_t which;
  Search<Key>& search;
  uint32_t* counts;  ///< In shared memory.

  /// Starts in the range that a sample of so many keys suggests, if there are any.
  template <int kSample>
  void begin() const {
    __syncthreads();
    Range<Key> range{0, highest()};
    if constexpr (kSample > 0) range = guess<kSample>();
    if (thread_index() == 0) begin_pass(Phase::counting, range);
    __syncthreads();
  }

  /// Takes the places from `first` up to `end`. `join(counts)` or `join()` says whether this block
  /// has the findings of the whole line, and so ends the pass.
  template <class Join>
  void pass(uint32_t first, uint32_t end, Join join) const {
    const Range<Key> range = search.range;
    if (search.phase == Phase::gathering) {
      gather(range, first, end);
      if (join() && block_warp() == 0) pick(range);
    } else {
      Counts digits = count(range, first, end);
      if (join(digits)) narrow(digits);
    }
    __syncthreads();
  }

 private:
  [[nodiscard]] Key highest() const {
    return static_cast<Key>(arguments.lines.selection.rule.highest);
  }
  [[nodiscard]] Keys<Bits, kWalked> keys() const {
    return {line, arguments.lines.selection.rule.ascending()};
  }
  [[nodiscard]] Rank rank_among(uint32_t length, uint32_t highest_keys) const {
    const QuantileRule& rule = arguments.rule;
    return rule.rank(rule.fraction(arguments.lines.selection, index, which), length, highest_keys);
  }
  static bool fits(const Range<Key>& range) {
    return range.through - range.before <= held_keys(sizeof(Key));
  }

  template <class Visit>
  void for_each_key(uint32_t first, uint32_t end, Visit visit) const {
    const Candidates<Bits, kWalked> places{keys(), nullptr, end};
    places.template for_each_batch<kThreads, quantile_loads(sizeof(Key))>(
        first, [&](const auto& batch) {
#pragma unroll
          for (const Ranked<Key>& entry : batch) visit(entry.key);
        });
  }

  void begin_pass(Phase phase, const Range<Key>& range) const {
    search.phase = phase;
    search.range = range;
    search.findings = {kHighest<Key>, 0, 0, 0, 0};
  }

  void finish(Rank rank, Neighbours<Key> found) const {
    arguments.rule.template write<Bits>(arguments.lines.selection, index, which, rank, found);
    search.phase = Phase::done;
  }

  /// Four standard deviations to each side, which mostly saves a pass. The ends of a large sample's
  /// range lie so close that it takes two digits to find them.
  template <int kSample>
  [[nodiscard]] Range<Key> guess() const {
    constexpr int kEach = kSample / kThreads;
    const auto margin = static_cast<uint32_t>(2 * square_root(float{kSample}));
    Key sample[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      sample[i] = keys().rule.key(
          keys().load(sampled_place(i * kThreads + thread_index(), line.length / kSample)));
    }
    uint32_t highest_keys = 0;
#pragma unroll
    for (const Key key : sample) highest_keys += __syncthreads_count(key == highest());
    const uint32_t k = rank_among(kSample, highest_keys).lower + 1;
    Range<Key> range{0, highest()};
#pragma unroll 1
    for (int round = 0; round < (kSample > kGuessKeys ? 2 : 1); ++round) {
      Counts digits = counts_in(range);
#pragma unroll
      for (const Key key : sample) digits.add(key);
      const Key high = digits.part_with(k + margin, range.before).high;
      range = digits.part_with(greater(k, margin) - margin, range.before);
      range.high = high;
    }
    return range;
  }

  [[nodiscard]] Counts counts_in(const Range<Key>& range) const {
    return {counts, lesser(range.low, highest() - 1), lesser(range.high, highest() - 1)};
  }

  [[nodiscard]] Counts count(const Range<Key>& range, uint32_t first, uint32_t end) const {
    Counts digits = counts_in(range);
    Tally below;
    Tally numbers;
    for_each_key(first, end, [&](Key key) {
      digits.add(key);
      below.add_if_less(key, digits.low());
      numbers.add_if_less(key, highest());
    });
    const uint32_t all_below = __reduce_add_sync(kWholeWarp, below.count());
    const uint32_t all_numbers = __reduce_add_sync(kWholeWarp, numbers.count());
    if (warp_lane() == 0) {
      atomicAdd(&search.findings.below, all_below);
      atomicAdd(&search.findings.below_highest, all_numbers);
    }
    return digits;
  }

  void narrow(const Counts& digits) const {
    const Rank rank = rank_among(line.length, line.length - search.findings.below_highest);
    const uint32_t below = search.findings.below;
    const auto part_with = [&](uint32_t place) {
      Range<Key> part = digits.part_with(place + 1, below);
      part.high = lesser(part.high, highest());
      return part;
    };
    const Range<Key> range = part_with(rank.lower);
    const bool is_one_key = range.low == range.high;
    const Range<Key> next =
        is_one_key && rank.upper() == range.through ? part_with(rank.upper()) : range;
    if (thread_index() != 0) return;
    if (rank.outcome != Rank::Outcome::number || next.low == next.high)
      return finish(rank, {range.low, next.low});
    search.rank = rank;
    begin_pass(is_one_key || fits(range) ? Phase::gathering : Phase::counting, range);
  }

  /// Finds the first key above the range too. A range of one key needs no more than that.
  void gather(const Range<Key>& range, uint32_t first, uint32_t end) const {
    const Key size = range.low == range.high ? 0 : range.high - range.low + 1;
    Key beyond = kHighest<Key>;
    for_each_key(first, end, [&](Key key) {
      beyond = lesser(beyond, key - (range.high + 1));
      if (key - range.low >= size) return;
      const uint32_t at = atomicAdd(&search.findings.gathered, 1U);
      if (at < held_keys(sizeof(Key))) search.gathered[at] = key;
    });
    beyond = warp_least(beyond);
    if (warp_lane() == 0) atomicMin(&search.findings.beyond, beyond);
  }

  /// The first warp's work.
  void pick(const Range<Key>& range) const {
    const Rank rank = search.rank;
    Neighbours<Key> found{range.low, range.low};
    if (range.low != range.high) {
      with_held_keys<Key>(
          range.through - range.before, [&](int at) { return search.gathered[at]; }, KeyRule{},
          [&](const auto& held) { found = held.neighbours(rank.lower - range.before); });
    }
    if (rank.upper() == range.through) found.upper = range.high + 1 + search.findings.beyond;
    if (warp_lane() == 0) finish(rank, found);
  }
};

/// A block takes all passes over its line, and then mostly finds it in the cache.
template <class Bits, bool kWalked, int kThreads>
__global__ __launch_bounds__(kThreads, kResidentSortThreads / kThreads) void quantiles_by_blocks(
    const __grid_constant__ QuantileArguments arguments, LineClass lines) {
  using Block = BlockSearch<Bits, kWalked, kThreads>;
  __shared__ Search<KeyOf<Bits>> search;
  for_each_own_line<Bits>(
      arguments.lines, lines, [&](const Line<Bits>& line, Listed entry, int64_t) {
#pragma unroll 1
        for (int64_t which = 0; which < arguments.rule.count; ++which) {
          const Block block{arguments, line, entry.line, which, search, search.counts};
          block.template begin<kThreads == kLargeBlockThreads ? kGuessKeys : 0>();
#pragma unroll 1
          while (search.phase != Block::Phase::done) {
            block.pass(0, line.length, [](const auto&...) {
              __syncthreads();
              return true;
            });
          }
        }
      });
}

template <class Key>
Search<Key>& long_search(const QuantileArguments& arguments, int64_t at) {
  return as_global(static_cast<Search<Key>*>(arguments.searches))[at];
}

template <class Bits, bool kWalked>
__global__ __launch_bounds__(kLargeBlockThreads) void begin_long_quantiles(
    const __grid_constant__ QuantileArguments arguments, int64_t which) {
  alignas(kVectorBytes) __shared__ uint32_t counts[kSelectDigits];
  for_each_own_line<Bits>(
      arguments.lines, kLongLines, [&](const Line<Bits>& line, Listed entry, int64_t at) {
        auto& search = long_search<KeyOf<Bits>>(arguments, at);
        for (int digit = thread_index(); digit < kSelectDigits; digit += kLargeBlockThreads)
          search.counts[digit] = 0;
        BlockSearch<Bits, kWalked, kLargeBlockThreads>{arguments, line,   entry.line,
                                                       which,     search, counts}
            .template begin<kSampledKeys>();
      });
}

/// One pass over the long lines that still need one. Each block takes a span of tickets, and the
/// one that brings in a line's last ends its pass. So none waits for another.
template <class Bits, bool kWalked>
__global__ __launch_bounds__(
    kLargeBlockThreads,
    kResidentSortThreads /
        kLargeBlockThreads) void pass_long_quantiles(const __grid_constant__ QuantileArguments
                                                         arguments,
                                                     int64_t which) {
  using Block = BlockSearch<Bits, kWalked, kLargeBlockThreads>;
  alignas(kVectorBytes) __shared__ uint32_t counts[kSelectDigits];
  await_previous_kernel();
  const LineList& list = arguments.lines.lists[kLongLines];
  const TicketSpan span(list);
  for_each_listed_line(
      list, span.first, span.end, [&](int64_t at, Listed entry, uint32_t from, uint32_t to) {
        auto& search = long_search<KeyOf<Bits>>(arguments, at);
        if (search.phase == Block::Phase::done) return;
        const Line<Bits> line = arguments.lines.selection.line<Bits, false>(entry.line);
        const auto join = [&](auto&... digits) {
          (digits.add_to(search.counts), ...);
          if (!is_last_to_arrive(&search.findings.tickets, to - from, entry.tickets)) return false;
          (digits.take(search.counts), ...);
          return true;
        };
        Block{arguments, line, entry.line, which, search, counts}.pass(
            from * kQuantileTicket, lesser(to * kQuantileTicket, line.length), join);
      });
}

}  // namespace serried::cuda
