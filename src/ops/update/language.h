// All that a user's code can name: types, maths and built-ins. See docs/updates.md.
#pragma once

#include "ops/update/elements.h"
#include "scalar/elementary.h"
#include "scalar/philox.h"

namespace serried::update {

template <class Real>
constexpr Real kPi = static_cast<Real>(3.14159265358979323846);

// NOLINTBEGIN(bugprone-macro-parentheses)

/// Each function computes in the float type of its arguments, and in `Real` if they have none.
template <class Real>
struct Maths {
  template <class Number>
  using Floating = Either<kIsFloat<Number>, Number, Real>;

#define SERRIED_MATHS(name)                                                             \
  template <class... Numbers>                                                           \
  static auto name##f(Numbers... x) -> decltype(SERRIED_LIBC(name##f)(x...)) {          \
    return SERRIED_LIBC(name##f)(x...);                                                 \
  }                                                                                     \
  template <class... Numbers, class Result = Floating<decltype((0 + ... + Numbers{}))>> \
  static auto name(Numbers... x)->decltype(Result(name##f(x...))) {                     \
    if constexpr (kSame<Result, float>) {                                               \
      return name##f(x...);                                                             \
    } else {                                                                            \
      return SERRIED_LIBC(name)(static_cast<double>(x)...);                             \
    }                                                                                   \
  }
  SERRIED_MATHS(sqrt)
  SERRIED_MATHS(cbrt)
  SERRIED_MATHS(hypot)
  SERRIED_MATHS(exp2)
  SERRIED_MATHS(expm1)
  SERRIED_MATHS(log2)
  SERRIED_MATHS(log10)
  SERRIED_MATHS(log1p)
  SERRIED_MATHS(pow)
  SERRIED_MATHS(sin)
  SERRIED_MATHS(cos)
  SERRIED_MATHS(tan)
  SERRIED_MATHS(asin)
  SERRIED_MATHS(acos)
  SERRIED_MATHS(atan)
  SERRIED_MATHS(atan2)
  SERRIED_MATHS(sinh)
  SERRIED_MATHS(cosh)
  SERRIED_MATHS(tanh)
  SERRIED_MATHS(erf)
  SERRIED_MATHS(erfc)
  SERRIED_MATHS(fabs)
  SERRIED_MATHS(copysign)
  SERRIED_MATHS(floor)
  SERRIED_MATHS(ceil)
  SERRIED_MATHS(trunc)
  SERRIED_MATHS(round)
  SERRIED_MATHS(rint)
  SERRIED_MATHS(fmod)
  SERRIED_MATHS(fma)
#undef SERRIED_MATHS

  template <class Number>
  static auto exp(Number x) -> decltype(sqrt(x)) {
    return exponential<decltype(sqrt(x))>(x);
  }
  static float expf(float x) { return exp(x); }

  template <class Number>
  static auto log(Number x) -> decltype(sqrt(x)) {
    return logarithm<decltype(sqrt(x))>(x);
  }
  static float logf(float x) { return log(x); }

  template <class Number>
  static auto rsqrt(Number x) -> decltype(sqrt(x)) {
    return 1 / sqrt(x);
  }
  static float rsqrtf(float x) { return rsqrt(x); }

  template <class Number>
  static auto abs(Number x) -> decltype(x + 0) {
    if constexpr (kIsFloat<decltype(x + 0)>) {
      return fabs(x);
    } else {
      return x < 0 ? -x : +x;
    }
  }

  // These are spelled out, as the devices' own differ on zeros of two signs. They pass over a NaN.
  template <class A, class B>
  static auto min(A a, B b) -> decltype(a + b) {
    using Both = decltype(a + b);
    return is_nan<Both>(a) ? static_cast<Both>(b) : lesser<Both>(a, b);
  }
  template <class A, class B>
  static auto max(A a, B b) -> decltype(a + b) {
    using Both = decltype(a + b);
    return is_nan<Both>(a) ? static_cast<Both>(b) : greater<Both>(a, b);
  }
  template <class A, class B>
  static auto fmin(A a, B b) -> Floating<decltype(a + b)> {
    return min(a, b);
  }
  template <class A, class B>
  static auto fmax(A a, B b) -> Floating<decltype(a + b)> {
    return max(a, b);
  }
  static float fminf(float a, float b) { return min(a, b); }
  static float fmaxf(float a, float b) { return max(a, b); }

  template <class Number>
  static auto isnan(Number x) -> decltype(x < 0) {
    return is_nan(x + 0);
  }
  template <class Number>
  static auto isinf(Number x) -> decltype(x < 0) {
    return fabs(x) == infinity<float>();
  }
  template <class Number>
  static auto isfinite(Number x) -> decltype(x < 0) {
    return fabs(x) < infinity<float>();
  }
  template <class Number>
  static auto signbit(Number x) -> decltype(x < 0) {
    return copysign(1, x) < 0;
  }
};

// NOLINTEND(bugprone-macro-parentheses)

/// Where an element lies. Only `index` is set without rows.
struct Position {
  int64_t index;
  int64_t row;
  int64_t place;  ///< In its row.
  int64_t length;
};

/// What the elements of a member share.
struct MemberFacts {
  int64_t number;
  const MemberAxis* axes;
  int rank;
  RandomStream random;
};

/// The base of the class whose method holds the code. `kSites` is how many calls in it draw.
template <class Real, bool kRows, int kSites>
class Language : public Maths<Real> {
 public:
  using real = Real;
  using size_t = serried::uint64_t;
  using int8_t = serried::int8_t;
  using int16_t = serried::int16_t;
  using int32_t = serried::int32_t;
  using int64_t = serried::int64_t;
  using uint8_t = serried::uint8_t;
  using uint16_t = serried::uint16_t;
  using uint32_t = serried::uint32_t;
  using uint64_t = serried::uint64_t;

  static constexpr bool kDraws = kSites > 0;

  Language(const Position& position, const MemberFacts& facts)
      : index(position.index), member(facts.number), position_(position), facts_(facts) {}

  const int64_t index;
  const int64_t member;

  [[nodiscard]] int64_t pos(int axis) const {
    if (axis < 0) axis += facts_.rank;
    if (axis < 0 || axis >= facts_.rank) return 0;
    if (kRows && axis < 2) return axis == 0 ? position_.row : position_.place;
    const MemberAxis& described = facts_.axes[axis];
    const int64_t passed = described.elements_within.quotient(index);
    return passed - described.size.quotient(passed) * described.size.value;
  }

  [[nodiscard]] int64_t size(int axis) const {
    if (axis < 0) axis += facts_.rank;
    if (axis < 0 || axis >= facts_.rank) return 1;
    return kRows && axis == 1 ? position_.length : facts_.axes[axis].size.value;
  }

  template <class Stored, class Index, class Number>
  static auto atomic_add(const Array<Stored, true>& array, Index i, Number value)
      -> decltype(array[i].add_atomically(static_cast<Local<Stored>>(value))) {
    return array[i].add_atomically(static_cast<Local<Stored>>(value));
  }

  // Each call in the code counts its own draws, since C leaves the order of two in one expression
  // to the compiler.

  template <int kSite>
  Real uniform() {
    const PhiloxWords words = draw(kSite);
    return unit_interval<Real>(words.at[0], words.at[1]);
  }

  /// Box and Muller's transform.
  template <int kSite>
  Real normal() {
    const PhiloxWords words = draw(kSite);
    const Real above_zero = 1 - unit_interval<Real>(words.at[0], words.at[1]);
    const Real half_turns = 2 * unit_interval<Real>(words.at[2], words.at[3]);
#ifdef __CUDACC_RTC__
    const Real cosine = kSame<Real, float> ? ::cospif(half_turns) : ::cospi(double{half_turns});
#else
    const Real cosine = Maths<Real>::cos(kPi<Real> * half_turns);
#endif
    return square_root(-2 * logarithm(above_zero)) * cosine;
  }

 private:
  PhiloxWords draw(int site) { return facts_.random.draw(index, site + kSites * drawn_[site]++); }

  Position position_;
  const MemberFacts& facts_;
  uint32_t drawn_[greater(kSites, 1)] = {};
};

}  // namespace serried::update
