// Quantiles on the CPU. A tiny line is sorted, and a longer one's keys are bisected. Of a long one,
// only those are that lie between two bounds from a sample.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <tuple>

#include "ops/select/cpu/lines.h"
#include "ops/select/problem.h"

namespace serried::cpu {
namespace {

/// A line as if it were sorted, of which only the keys from `low` to `high` are known.
template <class Key>
struct Bracket {
  Key low;
  Key high;
  Sides sides{};
  std::vector<Key> inside{};  ///< Those that equal neither bound.

  void add(const Bracket& other) {
    sides.below += other.sides.below;
    sides.through_low += other.sides.through_low;
    sides.through_high += other.sides.through_high;
    sides.highest += other.sides.highest;
    inside.insert(inside.end(), other.inside.begin(), other.inside.end());
  }

  [[nodiscard]] bool holds(uint32_t place) const {
    return place >= sides.below && place < sides.through_high;
  }
};

template <class Bits>
class QuantileFinder {
 public:
  using Key = KeyOf<Bits>;

  /// It shares each line among so many `threads`.
  QuantileFinder(const Selection& lines, const QuantileRule& rule, const KeyLoops<Bits>& loops,
                 int threads)
      : lines_(lines),
        rule_(rule),
        loops_(loops),
        threads_(threads),
        highest_(static_cast<Key>(lines.rule.highest)) {}

  void operator()(int64_t index, const Line<Bits>& line) {
    const bool sorts = line.length <= kSortedQuantileLine * rule_.count;
    const bool samples = !sorts && line.length > kBisectedLine;
    const std::span<const Key> keys = samples ? sample(line) : read(line, sorts);
    const uint32_t highest =
        sorts ? keys.end() - std::ranges::lower_bound(keys, highest_)
              : keys.size() - loops_.count_below(keys.data(), std::ssize(keys), highest_);
    for (int64_t which = 0; which < rule_.count; ++which) {
      const double fraction = rule_.fraction(lines_, index, which);
      Rank rank = rule_.rank(fraction, keys.size(), highest);
      Neighbours<Key> found{};
      if (samples) {
        std::tie(rank, found) = find_near(line, fraction, keys, rank.lower);
      } else if (rank.outcome == Rank::Outcome::number) {
        found = sorts ? Neighbours<Key>{keys[rank.lower], keys[rank.upper()]}
                      : neighbours(keys, rank.lower);
      }
      rule_.write<Bits>(lines_, index, which, rank, found);
    }
  }

 private:
  std::span<const Key> read(const Line<Bits>& line, bool sorts) {
    Key* keys = keys_.reserve(line.length);
    if (line.length > kMostRanked) {
      encode_line(loops_, lines_.rule, line, 0, line.length, keys);
      if (sorts) sort_keys(keys, line.length);
    } else if (line.length > 0) {
      std::array<Key, kMostRanked> own;
      std::array<Key, kMostRanked> ranks;
      encode_line(loops_, lines_.rule, line, 0, line.length, own.data());
      loops_.rank(own.data(), static_cast<int>(line.length), ranks.data());
      for (uint32_t i = 0; i < line.length; ++i) keys[ranks[i]] = own[i];
    }
    return {keys, line.length};
  }

  std::span<const Key> sample(const Line<Bits>& line) {
    const auto count = static_cast<uint32_t>(std::pow(line.length, 2.0 / 3));
    Key* keys = keys_.reserve(count);
    for (uint32_t i = 0; i < count; ++i)
      keys[i] = lines_.rule.key(line.template at<true>(sampled_place(i, line.length / count)));
    return {keys, count};
  }

  [[nodiscard]] Neighbours<Key> neighbours(std::span<const Key> keys, uint32_t place) const {
    return loops_.neighbours(keys.data(), std::ssize(keys), place);
  }

  /// Looks between the keys on both sides of a place in the sample. The first margin is three
  /// standard deviations, and sooner or later one takes in every key.
  [[nodiscard]] std::pair<Rank, Neighbours<Key>> find_near(const Line<Bits>& line, double fraction,
                                                           std::span<const Key> sample,
                                                           uint32_t place) const {
    for (auto margin = static_cast<uint32_t>(1.5 * std::sqrt(sample.size()));; margin *= 4) {
      Bracket<Key> bracket{
          place >= margin ? neighbours(sample, place - margin).lower : 0,
          place + margin < sample.size() ? neighbours(sample, place + margin).lower : highest_};
      fill(bracket, line);
      const Rank rank = rule_.rank(fraction, line.length, bracket.sides.highest);
      if (rank.outcome != Rank::Outcome::number) return {rank, {}};
      if (bracket.holds(rank.lower) && bracket.holds(rank.upper()))
        return {rank, neighbours(std::move(bracket), rank.lower)};
    }
  }

  /// One key stands for all that equal a bound.
  [[nodiscard]] Neighbours<Key> neighbours(Bracket<Key> bracket, uint32_t place) const {
    if (place + 1 < bracket.sides.through_low) return {bracket.low, bracket.low};
    bracket.inside.insert(bracket.inside.end(), {bracket.low, bracket.high});
    return neighbours(bracket.inside, lesser<uint32_t>(place + 1 - bracket.sides.through_low,
                                                       bracket.inside.size() - 1));
  }

  void fill(Bracket<Key>& bracket, const Line<Bits>& line) const {
    if (threads_ == 1) return add_places(bracket, line, 0, line.length);
    std::mutex mutex;
    parallel_for(ceil_div<int64_t>(line.length, kSelectedSpan), threads_, [&](int64_t span) {
      Bracket<Key> own{bracket.low, bracket.high};
      add_places(own, line, span * kSelectedSpan,
                 std::min<int64_t>((span + 1) * kSelectedSpan, line.length));
      const std::scoped_lock lock(mutex);
      bracket.add(own);
    });
  }

  void add_places(Bracket<Key>& bracket, const Line<Bits>& line, int64_t first, int64_t end) const {
    static_assert(kChunk % kKeyBlock == 0);
    std::array<Key, kChunk> keys;
    for (; first < end; first += kChunk) {
      const int64_t count = std::min<int64_t>(kChunk, end - first);
      encode_line(loops_, lines_.rule, line, first, count, keys.data());
      const int64_t kept = loops_.keep_between(keys.data(), count, bracket.low, bracket.high,
                                               highest_, bracket.sides);
      bracket.inside.insert(bracket.inside.end(), keys.data(), keys.data() + kept);
    }
  }

  const Selection& lines_;
  const QuantileRule& rule_;
  const KeyLoops<Bits>& loops_;
  int threads_;
  Key highest_;
  KeyBuffer<Key> keys_;
};

}  // namespace

void quantile(const Selection& lines, const QuantileRule& rule, const Context& context) {
  const int threads = thread_count(context.threads);
  visit_width(info(lines.source.dtype).bytes, [&]<class Bits>(Bits) {
    const KeyLoops<Bits> loops = key_loops<Bits>();
    const std::vector<int64_t> shared = share_out_lines<Bits>(
        lines, threads, [](const Line<Bits>&) { return kLongestSelectedRow; },
        [&] { return QuantileFinder<Bits>(lines, rule, loops, 1); });
    // Only a task is sure to interpolate in the default floating-point environment.
    parallel_for(shared.empty() ? 0 : 1, 1, [&](int64_t) {
      QuantileFinder<Bits> finder(lines, rule, loops, threads);
      for (const int64_t index : shared) finder(index, lines.line<Bits>(index));
    });
  });
}

}  // namespace serried::cpu
