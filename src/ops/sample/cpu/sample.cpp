// sample on the CPU, compiled once for each vector unit. A row is one thread's work.
//
// Top-k's loops narrow a row down, span by span, and a quickselect does the rest. Up to 32 rows get
// their rules together, then their tokens, and then their logprobs.
#include "ops/sample/sample.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <utility>

#include "ops/sample/tuning.h"
#include "ops/select/cpu/lines.h"
#include "rows/cpu/run_reader.h"
#include "runtime/cpu/vectors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/sample/cpu/sample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

using namespace sampling;

/// Rows that go through the stages of a draw together.
constexpr int kRowsPerDraw = 32;

template <class Weight>
uint64_t add_up(int64_t first, int64_t end, const Weight weight) {
  uint64_t sum = 0;
  for (int64_t i = first; i < end; ++i) sum += weight(i);
  return sum;
}

/// The first place at which the sum of the weights reaches `target`.
int64_t place_of(const uint64_t* weights, int64_t count, uint64_t target) {
  if (count > kLanes)
    return walk_to(0, count - 1, [&](uint32_t i) { return weights[i]; }, target).value;
  // Leaving the loop early would be mispredicted, which costs more than a few places do.
  int64_t place = 0;
  uint64_t sum = 0;
  for (int64_t i = 0; i + 1 < count; ++i) {
    sum += weights[i];
    place += sum < target ? 1 : 0;
  }
  return place;
}

/// Copies what is above and below `pivot`, and gives both counts. Either place may be `values`.
template <class Real>
std::array<int64_t, 2> partition(const Real* values, int64_t count, Real pivot, Real* above,
                                 Real* below) {
  int64_t larger = 0;
  int64_t smaller = 0;
  for (int64_t i = 0; i < count; ++i) {  // with no branch, as half of them would be mispredicted
    const Real own = values[i];
    above[larger] = below[smaller] = own;
    larger += own > pivot ? 1 : 0;
    smaller += own < pivot ? 1 : 0;
  }
  return {larger, smaller};
}

template <class Real>
struct Buffers {
  KeyBuffer<Real> converted, candidates, above, below;
  KeyBuffer<KeyOf<Real>> keys, least_keys;
  KeyBuffer<Ranked<KeyOf<Real>>> chosen;
  KeyBuffer<uint64_t> chunk_sums;
};

/// Adjacent values, as rule.h asks of items.
template <class Real>
struct Items {
  const Real* values;
  uint32_t count;
  Buffers<Real>& buffers;

  [[nodiscard]] Real peak() const {
    KeyOf<Real> least = key_of(-infinity<Real>());
    for (int64_t i = 0; i < count; ++i) least = lesser(least, key_of(values[i]));
    return value_of<Real>(least);
  }

  template <class Weight>
  [[nodiscard]] uint64_t sum(Weight weight) const {
    return add_up(0, count, [weight, x = values](int64_t i) { return weight(x[i]); });
  }

  /// A quickselect. Its pivots are drawn at random, so that no order of the values is slow.
  template <class Weight>
  [[nodiscard]] Reached<Real> reach(Real floor, Weight weight, uint64_t target) const {
    Real* above = buffers.above.reserve(count);
    Real* below = buffers.below.reserve(count);
    uint64_t before = 0;
    uint32_t random = 0;
    Items left = *this;
    while (left.count > kComparedValues) {
      Real drawn[3];
      for (Real& each : drawn) {
        random = random * 1664525 + 1013904223;
        each = left.values[uint64_t{random} * left.count >> 32];
      }
      const Real pivot = greater(
          clamped(drawn[0], lesser(drawn[1], drawn[2]), greater(drawn[1], drawn[2])), floor);
      const auto [larger, smaller] = partition(left.values, left.count, pivot, above, below);
      const uint64_t own = (left.count - larger - smaller) * weight(pivot);
      left.values = above;
      left.count = larger;
      const uint64_t earlier = before + left.sum(weight);
      if (target <= earlier) continue;
      if (target <= earlier + own) return {pivot, earlier, own};
      before = earlier + own;
      left.values = below;
      left.count = pivot > floor ? smaller : 0;
    }
    return left.reach_among_few(before, weight, target);
  }

  /// Compares all pairs, which takes no branch that depends on the values.
  template <class Weight>
  [[nodiscard]] Reached<Real> reach_among_few(uint64_t before, Weight weight,
                                              uint64_t target) const {
    Real padded[kComparedValues] = {};
    std::copy_n(values, count, padded);
    double wide[kComparedValues];  // as the sums are, which vectorises better
    uint64_t weights[kComparedValues];
    uint64_t earlier[kComparedValues];
    for (int i = 0; i < kComparedValues; ++i) {
      wide[i] = padded[i];
      weights[i] = weight(padded[i]);
      earlier[i] = before;
    }
    for (uint32_t other = 0; other < count; ++other) {
      SERRIED_NO_UNROLL
      for (int i = 0; i < kComparedValues; ++i)
        earlier[i] += select(wide[other] > wide[i], weights[other], uint64_t{0});
    }
    Real value = infinity<Real>();
    for (uint32_t i = 0; i < count; ++i)
      value = lesser(value, select(earlier[i] < target, padded[i], infinity<Real>()));
    Reached<Real> at{value, before, 0};
    for (uint32_t i = 0; i < count; ++i) {
      at.before += select(padded[i] > value, weights[i], uint64_t{0});
      at.own += select(padded[i] == value, weights[i], uint64_t{0});
    }
    return at;
  }

  template <class Weight, class TargetOf>
  [[nodiscard]] Located locate(const Weight weight, TargetOf target_of) const {
    const auto weight_at = [weight, x = values](int64_t i) { return weight(x[i], i); };
    const auto end_of = [&](int64_t first) { return lesser<int64_t>(first + kChunk, count); };
    int64_t first = 0;
    uint64_t total = 0;
    uint64_t before = 0;
    if (count > kChunk) {
      const int64_t chunks = chunk_count(count);
      uint64_t* sums = buffers.chunk_sums.reserve(chunks);
      for (int64_t i = 0; i < chunks; ++i)
        total += sums[i] = add_up(i * kChunk, end_of(i * kChunk), weight_at);
      const auto chunk =
          walk_to(0, chunks - 1, [&](uint32_t i) { return sums[i]; }, target_of(total));
      first = int64_t{chunk.value} * kChunk;
      before = chunk.before;
    }
    uint64_t weights[kChunk];
    const int64_t length = end_of(first) - first;
    for (int64_t i = 0; i < length; ++i) weights[i] = weight_at(first + i);
    if (count <= kChunk) total = std::reduce(weights, weights + length);
    const uint64_t target = target_of(total) - before;
    return {static_cast<uint32_t>(first + place_of(weights, length, target)), total};
  }
};

template <class Real>
class RowSampler {
 public:
  explicit RowSampler(const Requests& requests)
      : requests_(requests), reader_(requests.source.dtype, kDTypeOf<Real>) {}

  void operator()(int64_t row, const auto& /*line*/) {
    draws_[waiting_].row = row;
    draws_[waiting_++].extent = requests_.source.rows.extent(row);
    if (waiting_ == kRowsPerDraw) finish();
  }

  /// Takes the rows that wait through one stage after the other. Each stage is a long chain of
  /// dependent instructions, and the processor overlaps those of neighbouring rows.
  [[gnu::flatten, gnu::noinline]] void finish() {
    const std::span draws = std::span(draws_).first(std::exchange(waiting_, 0));
    make_rules(draws);
    for (Draw& own : draws) find_token(own);
    store(draws);
  }

 private:
  using Key = KeyOf<Real>;

  struct Draw {
    int64_t row;
    Extent extent;
    Rule<Real> rule;
    Located token;
    Real logit;
  };

  /// Where all options are numbers, rows of one length differ only in their random bits, and those
  /// come from one stream.
  void make_rules(std::span<Draw> draws) const {
    const auto rule_of = [&](const Draw& own) {
      return requests_.rule<Real>(own.row, static_cast<uint32_t>(own.extent.length));
    };
    const auto& options = requests_.options;
    if (std::ranges::any_of(options, [](const auto& each) { return each.data != nullptr; })) {
      for (Draw& own : draws) own.rule = rule_of(own);
      return;
    }
    const RandomStream stream(options[kSeed].shared_bits, options[kCounter].shared_bits, 0);
    Rule<Real> rule{};
    int64_t length = -1;
    for (Draw& own : draws) {
      if (std::exchange(length, own.extent.length) != own.extent.length) rule = rule_of(own);
      own.rule = rule;
      own.rule.random = requests_.random(stream, own.row);
    }
  }

  /// The logarithms are taken in vectors.
  void store(std::span<const Draw> draws) const {
    Real totals[kRowsPerDraw];
    Real gaps[kRowsPerDraw];
    Real logprobs[kRowsPerDraw];
    for (std::size_t i = 0; i < draws.size(); ++i) {
      const Rule<Real>& rule = draws[i].rule;
      totals[i] = rule.in_units(draws[i].token.total);
      gaps[i] = rule.gap(draws[i].logit);
    }
    for (std::size_t i = 0; i < draws.size(); ++i) logprobs[i] = logprob_at(gaps[i], totals[i]);
    for (std::size_t i = 0; i < draws.size(); ++i)
      requests_.store(draws[i].row, draws[i].rule, draws[i].token.index, logprobs[i]);
  }

  void find_token(Draw& own) {
    const auto length = static_cast<uint32_t>(own.extent.length);
    Rule<Real>& rule = own.rule;
    Items<Real> items{length > 0 ? read(own.row, own.extent) : nullptr, length, buffers_};
    const bool narrows = rule.top_k > 0 && length > kComparedValues;
    const Ranked<Key>* chosen = narrows ? narrow(items, rule.top_k) : nullptr;
    if (items.count <= rule.top_k) rule.top_k = 0;
    rule.peak = items.peak();
    if (!rule.can_draw()) return;
    own.token = draw(items, rule);
    own.logit = items.values[own.token.index];
    if (chosen != nullptr) own.token.index = chosen[own.token.index].index;
  }

  const Real* read(int64_t row, Extent extent) {
    const Source& source = requests_.source;
    const Walk& walk = source.walk_of(row);
    const void* first = source.first_value(row, extent.start, reader_.element_bytes());
    auto* buffer = reinterpret_cast<std::byte*>(buffers_.converted.reserve(extent.length));
    return reinterpret_cast<const Real*>(reader_.read(static_cast<const std::byte*>(first),
                                                      walk.axes, walk.strides, 0, extent.length,
                                                      buffer, true));
  }

  /// Drops what is not among the first k, or of a long row most of that. Gives the indices of the
  /// rest.
  const Ranked<Key>* narrow(Items<Real>& items, int64_t k) {
    const int64_t groups = ceil_div<int64_t>(2 * k, kMostRanked) * kMostRanked;
    // A span's keys stay in the cache between the passes over them.
    const int64_t spans = greater(items.count / greater(kSelectedSpan, kGroupedRatio * groups), 1L);
    Ranked<Key>* chosen = buffers_.chosen.reserve(items.count);
    int64_t held = 0;
    for (int64_t span = 0, first = 0; span < spans; ++span) {
      const int64_t count = span + 1 < spans ? items.count / spans : items.count - first;
      held += choose(items.values, first, count, k, groups, chosen + held);
      first += count;
    }
    items.count = held;
    Real* candidates = buffers_.candidates.reserve(items.count);
    for (uint32_t i = 0; i < items.count; ++i) candidates[i] = value_of<Real>(chosen[i].key);
    items.values = candidates;
    return chosen;
  }

  /// Writes candidates that hold the first k of `count` values from `first`, and gives how many.
  int64_t choose(const Real* values, int64_t first, int64_t count, int64_t k, int64_t groups,
                 Ranked<Key>* chosen) {
    Key* keys = buffers_.keys.reserve(count);
    loops_.encode(reinterpret_cast<const Key*>(values + first), 1, count, key_rule<Real>(), keys);
    if (count < kGroupedRatio * groups) {
      const Key last = loops_.neighbours(keys, count, k - 1).lower;
      return loops_.collect(keys, count, last, k - loops_.count_below(keys, count, last), first,
                            chosen);
    }
    Key* least = buffers_.least_keys.reserve(groups);
    loops_.find_least(keys, count, groups, least);
    return loops_.collect(keys, count, loops_.neighbours(least, groups, k - 1).lower, k, first,
                          chosen);
  }

  const Requests& requests_;
  RunReader reader_;
  KeyLoops<Key> loops_ = key_loops<Key>();
  Buffers<Real> buffers_;
  std::array<Draw, kRowsPerDraw> draws_{};
  int waiting_ = 0;
};

template <class Real>
void sample_rows_in(const Requests& requests, const Selection& lines, int threads) {
  const std::vector<int64_t> longest = share_out_lines<uint8_t>(
      lines, threads, [](const auto&) { return kLongestSelectedRow; },
      [&] { return RowSampler<Real>(requests); });
  parallel_for(std::ssize(longest), threads, [&](int64_t i) {
    RowSampler<Real> sampler(requests);
    sampler(longest[i], 0);
    sampler.finish();
  });
}

void sample_rows(const Requests& requests, const Selection& lines, int threads) {
  (requests.source.dtype == DType::float64 ? sample_rows_in<double>
                                           : sample_rows_in<float>)(requests, lines, threads);
}

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {

HWY_EXPORT(sample_rows);

void sample(const sampling::Requests& requests, const Selection& lines, const Context& context) {
  HWY_DYNAMIC_DISPATCH(sample_rows)(requests, lines, thread_count(context.threads));
}

}  // namespace serried::cpu
#endif
