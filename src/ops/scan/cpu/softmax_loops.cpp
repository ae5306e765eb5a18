// The CPU's inner loops for softmax.
#include "ops/scan/cpu/loops.h"

#include <cstring>
#include <utility>

#include "ops/scan/cpu/segments.h"
#include "ops/scan/cpu/tile.h"
#include "runtime/tuning.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/scan/cpu/softmax_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

template <class Real, bool kLog>
struct Loops {
  /// Loops take a cache line's worth at a time. A narrow row has no more than that.
  static constexpr int kPerCacheLine = kCacheLineBytes / sizeof(Real);
  static constexpr int kWidth = SERRIED_VECTOR_BYTES / sizeof(Real);
  static constexpr int kParts = kPerCacheLine / kWidth;
  static_assert(kPerCacheLine <= kPieceOverrun);
  static constexpr std::size_t kBatchRows = 128;
  static constexpr int kBatchValues = 2 * kChunk;
  static_assert(kBatchRows * kPerCacheLine <= kBatchValues && kBatchRows % kWidth == 0);
  using Vector = VectorOf<Real, kWidth>;
  using Integers = VectorOf<Exponent<Real>, kWidth>;
  using Rule = SoftmaxRule<Real, kLog, true>;

  static Vector load(const Real* from) {
    Vector values;
    std::memcpy(&values, from, sizeof values);
    return values;
  }

  /// Lanes past the `left` that exist get -inf.
  static Vector load(const Real* from, int left) {
    Integers lanes{};
    for (int i = 0; i < kWidth; ++i) lanes[i] = i;
    return lanes < left ? load(from) : Vector{} - infinity<Real>();
  }

  static void store(Real* to, Vector values) { std::memcpy(to, &values, sizeof values); }

  /// A NaN may hide the peak, but spoils its row's sum anyway.
  static Vector larger(Vector a, Vector b) { return a < b ? b : a; }

  template <int... kLane>
  static Vector swapped(Vector v, auto distance, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(v, v, (kLane ^ decltype(distance)::value)...);
  }

  template <int kDistance = kWidth / 2>
  static Real across(Vector v) {
    v = larger(v, swapped(v, std::integral_constant<int, kDistance>{},
                          std::make_integer_sequence<int, kWidth>{}));
    if constexpr (kDistance > 1) return across<kDistance / 2>(v);
    return v[0];
  }

  /// A vector whose largest lane is the row's peak.
  template <bool kNarrow = false>
  static Vector peaks_of(const Real* in, int length) {
    Vector lanes[kParts];
    const int last = kNarrow ? 0 : (length - 1) & -kPerCacheLine;
    for (int part = 0, at = last; part < kParts; ++part, at += kWidth)
      lanes[part] = load(in + at, length - at);
    for (int first = 0; first < last; first += kPerCacheLine) {
      for (int part = 0; part < kParts; ++part)
        lanes[part] = larger(lanes[part], load(in + first + part * kWidth));
    }
    for (int part = 1; part < kParts; ++part) lanes[0] = larger(lanes[0], lanes[part]);
    return lanes[0];
  }

  /// Stores `change(value)` for `length` rounded up to kPerCacheLine. `fetch(place)` comes before
  /// each cache line's worth.
  static void map(const Real* __restrict in, Real* __restrict out, int length, auto change,
                  auto fetch) {
    int first = 0;
    do {
      fetch(first);
#pragma GCC unroll 1  // else it is taken apart before the vectoriser sees it
      for (int i = 0; i < kPerCacheLine; ++i) out[first + i] = change(in[first + i]);
    } while ((first += kPerCacheLine) < length);
  }

  static void map(const Real* in, Real* out, int length, auto change) {
    map(in, out, length, change, [](int) {});
  }

  /// The lower or upper half of each group of 2 kHalf lanes, of `a` and then of `b`.
  template <int kHalf, int kWhich, int... kLane>
  static Vector halves(Vector a, Vector b, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (kLane + (kLane / kHalf + kWhich) * kHalf)...);
  }

  /// across() for `kRows` vectors from `next()` at once, in a third of the instructions. Each
  /// ends up in its own share of the lanes.
  template <int kRows = kWidth>
  static Vector across_each(auto next) {
    if constexpr (kRows == 1) {
      return next();
    } else {
      constexpr auto kEach = std::make_integer_sequence<int, kWidth>{};
      const Vector a = across_each<kRows / 2>(next);
      const Vector b = across_each<kRows / 2>(next);
      return larger(halves<kWidth / kRows, 0>(a, b, kEach), halves<kWidth / kRows, 1>(a, b, kEach));
    }
  }

  /// Calls `use(row, its peak)` for each row.
  template <bool kNarrow>
  static void find_peaks(const Real* in, std::span<const TileExtent> rows, auto use) {
    constexpr Real kLeast = Mass<Real>::none().peak;
    const auto lanes_of = [&](TileExtent row) {
      return peaks_of<kNarrow>(in + row.begin, row.length);
    };
    if constexpr (kNarrow) {
      for (auto next = rows.begin(), row = next; row != rows.end();) {
        Real peaks[kWidth];
        store(peaks, larger(across_each([&] { return lanes_of(*next++); }), Vector{} + kLeast));
        for (const Real own : peaks) use(*row++, own);
      }
    } else {
      for (const TileExtent row : rows) use(row, greater(across(lanes_of(row)), kLeast));
    }
  }

  /// Adds the first `places` weights of kWidth segments, each from left to right.
  static Vector add_segments(const Real* weights, const TileExtent* segments, int places) {
    Integers left{};
    for (int lane = 0; lane < kWidth; ++lane) left[lane] = segments[lane].length;
    Vector sums{};
    for (int place = 0; place < places; place += kWidth, left -= kWidth) {
      Vector square[kWidth];
      load_turned(weights + place, segments, square);
#pragma GCC unroll 16
      for (int i = 0; i < kWidth; ++i) sums += left > i ? square[i] : Vector{};
    }
    return sums;
  }

  /// Leaves each row's sum in `sums`, which has room for a sum of each segment, and kWidth more.
  static void add_rows(const Real* weights, std::span<const TileExtent> rows, Real* sums) {
    Real* next = sums;
    for_segments_of<kWidth>(rows, [&](Segments segments) {
      store(next, add_segments(weights, segments.at, lesser(segments.reach + 1, kScanGroup)));
      next += segments.count;
    });
    if (next == sums + rows.size()) return;
    next = sums;
    for (const TileExtent row : rows) {
      const int count = ceil_div(row.length, kScanGroup);
      *sums++ = add_chunk_parts([&](int i) { return next[i]; }, count, false);
      next += count;
    }
  }

  static Real add_by_lanes(const Real* weights, int length) {
    Real lanes[kLanes]{};
    for (int first = 0; first < length; first += kLanes) {
#pragma GCC unroll 1
      for (int i = 0; i < kLanes; ++i)
        lanes[i] += select(first + i < length, weights[first + i], Real{0});
    }
    return add_as_tree([&](int i) { return lanes[i]; }, kLanes);
  }

  /// Each step goes over all rows before the next starts. The exponentials then fill their vectors
  /// whatever the lengths, and no row waits for its own latencies.
  template <bool kNarrow>
  [[gnu::flatten, gnu::noinline]] static void batch(const Real* in, Real* out,
                                                    std::span<const TileExtent> rows, Rule rule) {
    Real lowered[kBatchValues + kPerCacheLine];
    Real weights[kBatchValues + kPerCacheLine + kScanGroup];
    TileExtent packed[kBatchRows];
    Real scales[kBatchRows + kBatchValues / kScanGroup + kWidth];
    int used = 0;
    TileExtent* next = packed;
    find_peaks<kNarrow>(in, rows, [&](TileExtent row, Real peak) {
      map(in + row.begin, lowered + used, kNarrow ? 1 : row.length,
          [=](Real x) { return x - peak; });
      *next++ = {used, row.length};
      used += row.length;
    });
    // What lay behind the last row could make the exponential slow.
    std::memset(lowered + used, 0, kCacheLineBytes);
    map(
        lowered, weights, used, [](Real x) { return weight_under_peak(x); },
        [&, begin = rows[0].begin](int at) {
          // Memory would be idle during the exponentials, so fetch the next rows now.
          __builtin_prefetch(in + begin + used + at);
          __builtin_prefetch(out + begin + at, 1);
        });
    if constexpr (kNarrow) {
      for (std::size_t i = 0; i < kBatchRows; i += kWidth)
        store(scales + i, add_segments(weights, packed + i, kPerCacheLine));
    } else {
      add_rows(weights, {packed, rows.size()}, scales);
    }
    for (Real& scale : std::span(scales, rows.size())) scale = Rule::scale(scale);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      map((kLog ? lowered : weights) + packed[i].begin, out + rows[i].begin,
          kNarrow ? 1 : rows[i].length,
          [rule, scale = scales[i]](Real x) { return rule.finish(x, scale); });
    }
  }

  static bool starts_with_a_narrow_batch(std::span<const TileExtent> rows) {
    if (rows.size() < kBatchRows || rows[kBatchRows - 1].begin - rows[0].begin > kBatchValues)
      return false;
    int reach = 0;
    for (const TileExtent row : rows.first<kBatchRows>()) reach |= row.length - 1;
    return reach < kPerCacheLine;
  }

  static void rows(const Real* in, Real* out, std::span<const TileExtent> rows, Real empty) {
    for (std::size_t taken = 0; !rows.empty(); rows = rows.subspan(taken)) {
      if (starts_with_a_narrow_batch(rows)) {
        taken = kBatchRows;
        batch<true>(in, out, rows.first(taken), {empty});
      } else {
        taken = 0;
        for (int used = 0; taken < lesser(rows.size(), kBatchRows) && used < kChunk; ++taken)
          used += rows[taken].length;
        batch<false>(in, out, rows.first(taken), {empty});
      }
    }
  }

  [[gnu::flatten]] static Mass<Real> measure(const Real* in, int length, bool by_lanes,
                                             Real* raised) {
    const Real peak = greater(across(peaks_of(in, length)), Mass<Real>::none().peak);
    Real own[kChunk];
    Real* weights = raised != nullptr ? raised : own;
    map(
        in, weights, length, [=](Real x) { return weight_under_peak(x - peak); },
        [=](int at) { __builtin_prefetch(in + at + kChunk); });
    if (by_lanes) return {peak, add_by_lanes(weights, length)};
    const TileExtent whole{0, length};
    Real sums[kScanGroup + kWidth];
    add_rows(weights, {&whole, 1}, sums);
    return {peak, sums[0]};
  }

  [[gnu::flatten]] static void apply(const Real* in, Real* out, int length, Real peak, Real scale,
                                     Real empty) {
    map(
        in, out, length, [=](Real x) { return Rule{empty}.finish(Rule::raise(x - peak), scale); },
        [=](int at) {
          __builtin_prefetch(in + at + kChunk);
          __builtin_prefetch(out + at + kChunk, 1);
        });
  }

  [[gnu::flatten]] static void apply_to_raised(const Real* raised, Real* out, int length,
                                               Real scale, Real empty) {
    map(
        raised, out, length, [=](Real x) { return Rule{empty}.finish(x, scale); },
        [=](int at) { __builtin_prefetch(out + at + kChunk, 1); });
  }
};

template <class Real>
void find_loops(bool log, SoftmaxLoops<Real>* found) {
  const auto of = []<class Own>(Own) {
    return SoftmaxLoops<Real>{Own::rows, Own::measure, Own::apply, Own::apply_to_raised};
  };
  *found = log ? of(Loops<Real, true>{}) : of(Loops<Real, false>{});
}

void find_float_loops(bool log, SoftmaxLoops<float>* found) { find_loops(log, found); }
void find_double_loops(bool log, SoftmaxLoops<double>* found) { find_loops(log, found); }

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {

HWY_EXPORT(find_float_loops);
HWY_EXPORT(find_double_loops);

template <class Real>
SoftmaxLoops<Real> softmax_loops(bool log) {
  SoftmaxLoops<Real> loops{};
  if constexpr (kSame<Real, float>) {
    HWY_DYNAMIC_DISPATCH(find_float_loops)(log, &loops);
  } else {
    HWY_DYNAMIC_DISPATCH(find_double_loops)(log, &loops);
  }
  return loops;
}

template SoftmaxLoops<float> softmax_loops(bool log);
template SoftmaxLoops<double> softmax_loops(bool log);

}  // namespace serried::cpu
#endif
