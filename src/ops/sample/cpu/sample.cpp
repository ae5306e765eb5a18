// sample on the CPU, compiled once for each vector unit. A row is one thread's work.
#include "ops/sample/sample.h"

#include <algorithm>
#include <array>
#include <numeric>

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

template <class Weight>
uint64_t add_up(int64_t first, int64_t end, const Weight weight) {
  uint64_t sum = 0;
  for (int64_t i = first; i < end; ++i) sum += weight(i);
  return sum;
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
    const auto place =
        walk_to(0, length - 1, [&](uint32_t i) { return weights[i]; }, target_of(total) - before);
    return {static_cast<uint32_t>(first + place.value), total};
  }
};

template <class Real>
class RowSampler {
 public:
  explicit RowSampler(const Requests& requests)
      : requests_(requests), reader_(requests.source.dtype, kDTypeOf<Real>) {}

  [[gnu::flatten]] void operator()(int64_t row) {
    const Extent extent = requests_.source.rows.extent(row);
    const auto length = static_cast<uint32_t>(extent.length);
    Rule<Real> rule = requests_.rule<Real>(row, length);
    Items<Real> items{length > 0 ? read(row, extent) : nullptr, length, buffers_};
    const Ranked<Key>* chosen = rule.top_k > 0 ? narrow(items, rule.top_k) : nullptr;
    if (items.count <= rule.top_k) rule.top_k = 0;
    rule.peak = items.peak();
    if (!rule.can_draw()) return requests_.store(row, rule, {}, rule.peak);
    Located drawn = draw(items, rule);
    const Real x = items.values[drawn.index];
    if (chosen != nullptr) drawn.index = chosen[drawn.index].index;
    requests_.store(row, rule, drawn, x);
  }

 private:
  using Key = KeyOf<Real>;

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
    Key* keys = buffers_.keys.reserve(items.count);
    Ranked<Key>* chosen = buffers_.chosen.reserve(items.count);
    loops_.encode(reinterpret_cast<const Key*>(items.values), 1, items.count, key_rule<Real>(),
                  keys);
    if (items.count >= kGroupedRatio * groups) {
      Key* least = buffers_.least_keys.reserve(groups);
      loops_.find_least(keys, items.count, groups, least);
      items.count = loops_.collect(keys, items.count, loops_.neighbours(least, groups, k - 1).lower,
                                   k, 0, chosen);
    } else {
      const Key last = loops_.neighbours(keys, items.count, k - 1).lower;
      items.count = loops_.collect(keys, items.count, last,
                                   k - loops_.count_below(keys, items.count, last), 0, chosen);
    }
    Real* candidates = buffers_.candidates.reserve(items.count);
    for (uint32_t i = 0; i < items.count; ++i) candidates[i] = value_of<Real>(chosen[i].key);
    items.values = candidates;
    return chosen;
  }

  const Requests& requests_;
  RunReader reader_;
  KeyLoops<Key> loops_ = key_loops<Key>();
  Buffers<Real> buffers_;
};

template <class Real>
void sample_rows_in(const Requests& requests, const Selection& lines, int threads) {
  const auto make_solver = [&] {
    return
        [sampler = RowSampler<Real>(requests)](int64_t row, const auto&) mutable { sampler(row); };
  };
  const std::vector<int64_t> longest = share_out_lines<uint8_t>(
      lines, threads, [](const auto&) { return kLongestSelectedRow; }, make_solver);
  parallel_for(std::ssize(longest), threads,
               [&](int64_t i) { RowSampler<Real>{requests}(longest[i]); });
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
