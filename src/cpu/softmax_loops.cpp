#include "cpu/softmax_loops.h"

#include <cstring>

#include "cpu/scan_tile.h"
#include "cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/softmax_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Vectors of one size on every target fix the order of a sum. None crosses a call that is kept.
#pragma GCC diagnostic ignored "-Wpsabi"

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

template <class Real, bool kLog>
struct Loops {
  static constexpr int kBytes = 32;
  static constexpr int kWidth = kBytes / sizeof(Real);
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

  /// Gives every lane the result.
  template <class Combine>
  static Vector across(Vector v, Combine combine) {
    if constexpr (kWidth == 8) {
      v = combine(v, __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3));
      v = combine(v, __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5));
      return combine(v, __builtin_shufflevector(v, v, 1, 0, 3, 2, 5, 4, 7, 6));
    } else {
      v = combine(v, __builtin_shufflevector(v, v, 2, 3, 0, 1));
      return combine(v, __builtin_shufflevector(v, v, 1, 0, 3, 2));
    }
  }
  static Vector add(Vector a, Vector b) { return a + b; }

  /// Calls `use(first, low, high)` for each pair of vectors. A row of one pair takes no branch that
  /// depends on its length.
  template <class Use>
  static void for_each_pair(const Real* in, int length, Use use, Real outside = -infinity<Real>()) {
    int done = 0;
    for (; done + 2 * kWidth < length; done += 2 * kWidth)
      use(done, load(in + done), load(in + done + kWidth));
    use(done, load(in + done, length - done, outside),
        load(in + done + kWidth, length - done - kWidth, outside));
  }

  static Vector peak_of(const Real* in, int length) {
    Vector peak = Vector{} + Mass<Real>::least_peak();
    for_each_pair(in, length,
                  [&](int, Vector low, Vector high) { peak = larger(peak, larger(low, high)); });
    return across(peak, larger);
  }

  /// Stores `change(vector)` for the whole pairs that cover `length`.
  template <class Change>
  static void map(const Real* in, Real* out, int length, Change change) {
    int at = 0;
    do {
      store(out + at, change(load(in + at)));
      store(out + at + kWidth, change(load(in + at + kWidth)));
    } while ((at += 2 * kWidth) < length);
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
        map(in + begin, lowered + used, length, [&](Vector x) { return x - peak; });
      }
      // What lay behind the last row could make the exponential slow.
      store(lowered + used, Vector{});
      store(lowered + used + kWidth, Vector{});
      map(lowered, raised, used, exponentials);
      for (int i = 0, at = 0; i < taken; at += rows[i++].length) {
        Vector sum{};
        for_each_pair(
            raised + at, rows[i].length, [&](int, Vector low, Vector high) { sum += low + high; },
            0);
        scales[i] = Rule::scale(across(sum, add)[0]);
      }
      for (int i = 0, at = 0; i < taken; at += rows[i++].length) {
        map((kLog ? lowered : raised) + at, out + rows[i].begin, rows[i].length,
            [scale = scales[i]](Vector x) { return finish(x, scale); });
      }
    }
  }

  [[gnu::flatten]] static Mass<Real> measure(const Real* in, int length) {
    const Vector peak = peak_of(in, length);
    Vector sum{};
    for_each_pair(in, length, [&](int at, Vector low, Vector high) {
      __builtin_prefetch(in + at + kChunk);
      sum += exponentials(low - peak) + exponentials(high - peak);
    });
    return {peak[0], across(sum, add)[0]};
  }

  [[gnu::flatten]] static void apply(const Real* in, Real* out, int length, Real peak, Real scale) {
    map(in, out, length,
        [&](Vector x) { return finish(kLog ? x - peak : exponentials(x - peak), scale); });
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
