#include "cpu/softmax_loops.h"

#include <cstring>
#include <utility>

#include "cpu/scan_tile.h"
#include "cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/softmax_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

template <class Real, bool kLog>
struct Loops {
  /// A sum has the lanes of one such line on every target, which fixes its order.
  static constexpr int kLineBytes = 64;
  static constexpr int kLine = kLineBytes / sizeof(Real);
  static constexpr int kBytes = clamped<int>(HWY_MAX_BYTES, 16, kLineBytes);
  static constexpr int kWidth = kBytes / sizeof(Real);
  static constexpr int kParts = kLine / kWidth;
  static_assert(kLine <= kPieceOverrun);
  using Vector [[gnu::vector_size(kBytes)]] = Real;
  using Integers [[gnu::vector_size(kBytes)]] = Either<kSame<Real, float>, int32_t, int64_t>;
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

  /// For x <= 0 or NaN. In float32 it is within 2 ulp: 2^n times a Taylor series in x - n log 2.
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
      const auto power =
          reinterpret_cast<Vector>((reinterpret_cast<Integers>(rounded) + (127 + 32)) << 23);
      return vanishes ? Vector{} : series * power * kSpared;
    } else {
      for (int i = 0; i < kWidth; ++i) x[i] = exponential(x[i]);
      return x;
    }
  }

  static Vector larger(Vector a, Vector b) { return a < b ? b : a; }

  static Vector add(Vector a, Vector b) { return a + b; }

  template <int... kLane>
  static Vector swapped(Vector v, auto distance, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(v, v, (kLane ^ decltype(distance)::value)...);
  }

  /// Gives every lane the result.
  template <int kDistance = kWidth / 2>
  static Vector across(Vector v, auto combine) {
    v = combine(v, swapped(v, std::integral_constant<int, kDistance>{},
                           std::make_integer_sequence<int, kWidth>{}));
    if constexpr (kDistance > 1) return across<kDistance / 2>(v, combine);
    return v;
  }

  /// Folds `change(values, their place)` by lane, and then the lanes by halves. A row of one line
  /// takes no branch that depends on its length.
  static Vector fold(const Real* in, int length, Real outside, auto change, auto combine) {
    Vector lanes[kParts];
    const int last = (length - 1) & -kLine;
    for (int part = 0, at = last; part < kParts; ++part, at += kWidth)
      lanes[part] = change(load(in + at, length - at, outside), at);
    for (int first = 0; first < last; first += kLine) {
      for (int part = 0, at = first; part < kParts; ++part, at += kWidth)
        lanes[part] = combine(lanes[part], change(load(in + at), at));
    }
    for (int half = kParts / 2; half > 0; half /= 2) {
      for (int part = 0; part < half; ++part)
        lanes[part] = combine(lanes[part], lanes[part + half]);
    }
    return across(lanes[0], combine);
  }

  static Vector peak_of(const Real* in, int length) {
    const Vector least = Vector{} + Mass<Real>::least_peak();
    return fold(
        in, length, -infinity<Real>(), [&](Vector x, int) { return larger(least, x); },
        [](Vector a, Vector b) { return larger(a, b); });
  }

  /// Stores `change(values, their place)` for the whole lines that cover `length`.
  static void map(const Real* in, Real* out, int length, auto change) {
    int first = 0;
    do {
      for (int at = first; at < first + kLine; at += kWidth)
        store(out + at, change(load(in + at), at));
    } while ((first += kLine) < length);
  }

  /// Each step goes over many rows before the next starts. The exponentials then fill their vectors
  /// whatever the lengths, and no row waits for its own latencies.
  [[gnu::flatten]] static void rows(const Real* in, Real* out, const Place* rows, int count) {
    constexpr int kBatchRows = 128;
    Real lowered[2 * kChunk + kPieceOverrun];
    Real raised[2 * kChunk + 2 * kPieceOverrun];
    Real scales[kBatchRows];
    for (int taken = 0; count > 0; rows += taken, count -= taken) {
      int used = 0;
      for (taken = 0; taken < lesser(count, kBatchRows) && used < kChunk;
           used += rows[taken++].length) {
        const auto [begin, length] = rows[taken];
        const Vector peak = peak_of(in + begin, length);
        map(in + begin, lowered + used, length, [&](Vector x, int) { return x - peak; });
      }
      // What lay behind the last row could make the exponential slow.
      std::memset(lowered + used, 0, kLineBytes);
      map(lowered, raised, used, [&, begin = rows[0].begin](Vector x, int at) {
        // The memory would be idle meanwhile.
        __builtin_prefetch(in + begin + used + at);
        __builtin_prefetch(out + begin + at, 1);
        return exponentials(x);
      });
      for (int i = 0, at = 0; i < taken; at += rows[i++].length) {
        const auto same = [](Vector x, int) { return x; };
        scales[i] = Rule::scale(fold(raised + at, rows[i].length, 0, same, add)[0]);
      }
      for (int i = 0, at = 0; i < taken; at += rows[i++].length) {
        map((kLog ? lowered : raised) + at, out + rows[i].begin, rows[i].length,
            [scale = scales[i]](Vector x, int) { return finish(x, scale); });
      }
    }
  }

  [[gnu::flatten]] static Mass<Real> measure(const Real* in, int length) {
    const Vector peak = peak_of(in, length);
    const auto raise = [&](Vector x, int at) {
      __builtin_prefetch(in + at + kChunk);
      return exponentials(x - peak);
    };
    return {peak[0], fold(in, length, -infinity<Real>(), raise, add)[0]};
  }

  [[gnu::flatten]] static void apply(const Real* in, Real* out, int length, Real peak, Real scale) {
    map(in, out, length, [&](Vector x, int at) {
      __builtin_prefetch(in + at + kChunk);
      __builtin_prefetch(out + at + kChunk, 1);
      return finish(kLog ? x - peak : exponentials(x - peak), scale);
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
    return SoftmaxLoops<Real>{Own::rows, Own::measure, Own::apply};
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
