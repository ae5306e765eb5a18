// The CPU's inner loops for softmax.
#include "ops/scan/cpu/loops.h"

#include <cstring>
#include <utility>

#include "ops/scan/cpu/tile.h"
#include "runtime/cpu/vectors.h"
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
  /// A sum has this many bytes of lanes on every target, which fixes its order.
  static constexpr int kSumBytes = 64;
  static constexpr int kSumLanes = kSumBytes / sizeof(Real);
  static constexpr int kBytes = SERRIED_VECTOR_BYTES;
  static constexpr int kWidth = kBytes / sizeof(Real);
  static constexpr int kParts = kSumLanes / kWidth;
  static_assert(kSumLanes <= kPieceOverrun);
  static constexpr std::size_t kBatchRows = 128;
  static constexpr int kBatchValues = 2 * kChunk;
  static_assert(kBatchRows * kSumLanes <= kBatchValues && kBatchRows % kWidth == 0);
  using Vector = VectorOf<Real, kWidth>;
  using Integers = VectorOf<Either<kSame<Real, float>, int32_t, int64_t>, kWidth>;
  using Rule = SoftmaxRule<Real, kLog>;

  static Vector load(const Real* from) {
    Vector values;
    std::memcpy(&values, from, sizeof values);
    return values;
  }

  /// Lanes past the `left` that exist get `otherwise`.
  static Vector load(const Real* from, int left, Real otherwise) {
    Integers lanes{};
    for (int i = 0; i < kWidth; ++i) lanes[i] = i;
    return lanes < left ? load(from) : Vector{} + otherwise;
  }

  static void store(Real* to, Vector values) { std::memcpy(to, &values, sizeof values); }

  /// Right for x <= 0 and NaN. In float32 to 2 ulp: 2^n times a Taylor series in x - n log 2.
  static Vector exponentials(Vector x) {
    if constexpr (kSame<Real, float>) {
      constexpr float kRounding = 0x1.8p23F;  // adding it leaves a whole number in the last bits
      constexpr float kSpared = 0x1p-32F;     // keeps 2^n normal, where the result is not
      const auto vanishes = x < -104.0F;
      x = vanishes ? Vector{} : x;
      const Vector rounded = x * 1.44269504F + kRounding;
      const Vector n = rounded - kRounding;
      const Vector rest = x - n * 0.693359375F + n * 2.12194440e-4F;
      const Vector square = rest * rest;
      const Vector high =
          (rest * (1.0F / 5040) + 1.0F / 720) * square + (rest * (1.0F / 120) + 1.0F / 24);
      const Vector series = (high * square + (rest * (1.0F / 6) + 0.5F)) * square + rest + 1.0F;
      const auto bits = reinterpret_cast<VectorOf<uint32_t, kWidth>>(rounded);
      const auto power = reinterpret_cast<Vector>((bits + (127 + 32)) << 23);
      return vanishes ? Vector{} : series * power * kSpared;
    } else {
      for (int i = 0; i < kWidth; ++i) x[i] = exponential(x[i]);
      return x;
    }
  }

  struct Same {
    Vector operator()(Vector x, int /*place*/) const { return x; }
  };
  /// A NaN may hide the peak, but spoils its row's sum anyway.
  struct Larger {
    Vector operator()(Vector a, Vector b) const { return a < b ? b : a; }
  };
  struct Add {
    Vector operator()(Vector a, Vector b) const { return a + b; }
  };

  template <int... kLane>
  static Vector swapped(Vector v, auto distance, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(v, v, (kLane ^ decltype(distance)::value)...);
  }

  /// Folds the lanes by halves.
  template <int kDistance = kWidth / 2>
  static Real across(Vector v, auto combine) {
    v = combine(v, swapped(v, std::integral_constant<int, kDistance>{},
                           std::make_integer_sequence<int, kWidth>{}));
    if constexpr (kDistance > 1) return across<kDistance / 2>(v, combine);
    return v[0];
  }

  /// Folds `change(values, their place)` by lane, and then the lanes by halves, down to one vector.
  /// A narrow row has at most kSumLanes values.
  template <bool kNarrow = false>
  static Vector fold(const Real* in, int length, Real outside, auto change, auto combine) {
    Vector lanes[kParts];
    const int last = kNarrow ? 0 : (length - 1) & -kSumLanes;
    for (int part = 0, at = last; part < kParts; ++part, at += kWidth)
      lanes[part] = change(load(in + at, length - at, outside), at);
    for (int first = 0; first < last; first += kSumLanes) {
      for (int part = 0, at = first; part < kParts; ++part, at += kWidth)
        lanes[part] = combine(lanes[part], change(load(in + at), at));
    }
    for (int half = kParts / 2; half > 0; half /= 2) {
      for (int part = 0; part < half; ++part)
        lanes[part] = combine(lanes[part], lanes[part + half]);
    }
    return lanes[0];
  }

  /// Stores `change(values, their place)` for `length` rounded up to kSumLanes.
  static void map(const Real* in, Real* out, int length, auto change) {
    int first = 0;
    do {
      for (int at = first; at < first + kSumLanes; at += kWidth)
        store(out + at, change(load(in + at), at));
    } while ((first += kSumLanes) < length);
  }

  /// The lower or upper half of each group of 2 kHalf lanes, of `a` and then of `b`.
  template <int kHalf, int kWhich, int... kLane>
  static Vector halves(Vector a, Vector b, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (kLane + (kLane / kHalf + kWhich) * kHalf)...);
  }

  /// across() for `kRows` vectors from `next()` at once, in a third of the instructions. Each
  /// ends up in its own share of the lanes.
  template <int kRows = kWidth>
  static Vector across_each(auto next, auto combine) {
    if constexpr (kRows == 1) {
      return next();
    } else {
      constexpr auto kEach = std::make_integer_sequence<int, kWidth>{};
      const Vector a = across_each<kRows / 2>(next, combine);
      const Vector b = across_each<kRows / 2>(next, combine);
      return combine(halves<kWidth / kRows, 0>(a, b, kEach),
                     halves<kWidth / kRows, 1>(a, b, kEach));
    }
  }

  /// Calls `use(row, its fold)` for each row, whose values are at `find(row)`.
  template <bool kNarrow>
  static void fold_each(std::span<const TileExtent> rows, auto find, Real outside, auto combine,
                        auto use) {
    const auto lanes_of = [&](TileExtent row) {
      return fold<kNarrow>(find(row), row.length, outside, Same{}, combine);
    };
    if constexpr (kNarrow) {
      for (auto next = rows.begin(), row = next; row != rows.end();) {
        Real folds[kWidth];
        store(folds, across_each([&] { return lanes_of(*next++); }, combine));
        for (const Real own : folds) use(*row++, own);
      }
    } else {
      for (const TileExtent row : rows) use(row, across(lanes_of(row), combine));
    }
  }

  /// Each step goes over all rows before the next starts. The exponentials then fill their vectors
  /// whatever the lengths, and no row waits for its own latencies.
  template <bool kNarrow>
  [[gnu::flatten, gnu::noinline]] static void batch(const Real* in, Real* out,
                                                    std::span<const TileExtent> rows) {
    Real lowered[kBatchValues + kSumLanes];
    Real raised[kBatchValues + 2 * kSumLanes];
    Real scales[kBatchRows];
    std::ptrdiff_t used = 0;
    const auto in_input = [&](TileExtent row) { return in + row.begin; };
    fold_each<kNarrow>(rows, in_input, -infinity<Real>(), Larger{}, [&](TileExtent row, Real peak) {
      map(in_input(row), lowered + used, kNarrow ? 1 : row.length,
          [&](Vector x, int) { return x - peak; });
      used += row.length;
    });
    // What lay behind the last row could make the exponential slow.
    std::memset(lowered + used, 0, kSumBytes);
    map(lowered, raised, static_cast<int>(used), [&, begin = rows[0].begin](Vector x, int at) {
      // Memory would be idle during the exponentials, so fetch the next rows now.
      __builtin_prefetch(in + begin + used + at);
      __builtin_prefetch(out + begin + at, 1);
      return exponentials(x);
    });
    const Real* next = raised;
    const auto in_turn = [&](TileExtent row) { return std::exchange(next, next + row.length); };
    Real* sum = scales;
    fold_each<kNarrow>(rows, in_turn, 0, Add{}, [&](TileExtent, Real own) { *sum++ = own; });
    for (Real& scale : std::span(scales, rows.size())) scale = Rule::scale(scale);
    next = kLog ? lowered : raised;
    for (const Real* scale = scales; const TileExtent row : rows) {
      map(in_turn(row), out + row.begin, kNarrow ? 1 : row.length,
          [own = *scale++](Vector x, int) { return finish(x, own); });
    }
  }

  static bool starts_with_a_narrow_batch(std::span<const TileExtent> rows) {
    if (rows.size() < kBatchRows || rows[kBatchRows - 1].begin - rows[0].begin > kBatchValues)
      return false;
    int reach = 0;
    for (const TileExtent row : rows.first<kBatchRows>()) reach |= row.length - 1;
    return reach < kSumLanes;
  }

  static void rows(const Real* in, Real* out, std::span<const TileExtent> rows) {
    for (std::size_t taken = 0; !rows.empty(); rows = rows.subspan(taken)) {
      if (starts_with_a_narrow_batch(rows)) {
        taken = kBatchRows;
        batch<true>(in, out, rows.first(taken));
      } else {
        taken = 0;
        for (int used = 0; taken < lesser(rows.size(), kBatchRows) && used < kChunk; ++taken)
          used += rows[taken].length;
        batch<false>(in, out, rows.first(taken));
      }
    }
  }

  [[gnu::flatten]] static Mass<Real> measure(const Real* in, int length, Real* raised) {
    const Vector peaks = fold(in, length, -infinity<Real>(), Same{}, Larger{});
    const Real peak = greater(across(peaks, Larger{}), Mass<Real>::least_peak());
    const auto raise = [&](Vector x, int at) {
      __builtin_prefetch(in + at + kChunk);
      const Vector powers = exponentials(x - peak);
      if (raised != nullptr) store(raised + at, powers);
      return powers;
    };
    return {peak, across(fold(in, length, -infinity<Real>(), raise, Add{}), Add{})};
  }

  [[gnu::flatten]] static void apply(const Real* in, Real* out, int length, Real peak, Real scale) {
    map(in, out, length, [&](Vector x, int at) {
      __builtin_prefetch(in + at + kChunk);
      __builtin_prefetch(out + at + kChunk, 1);
      return finish(kLog ? x - peak : exponentials(x - peak), scale);
    });
  }

  [[gnu::flatten]] static void apply_to_raised(const Real* raised, Real* out, int length,
                                               Real scale) {
    map(raised, out, length, [&](Vector x, int at) {
      __builtin_prefetch(out + at + kChunk, 1);
      return finish(x, scale);
    });
  }

  static Vector finish(Vector raised, Real scale) {
    for (int i = 0; i < kWidth; ++i) raised[i] = Rule::finish(raised[i], scale);
    return raised;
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
