// Exponentials, logarithms and powers. They consist of operations that IEEE 754 defines, and so
// give the same bits on every device. None branches, so that loops over them vectorise.
// docs/numerics.md has their errors.
#pragma once

#include "scalar/fields.h"
#include "scalar/wide.h"

namespace serried {

/// The high part ends in zeros, so that its product with an exponent is exact.
template <class Real>
constexpr Real kLog2High = kSame<Real, float> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <class Real>
constexpr Real kLog2Low = kSame<Real, float> ? 0x1.7f7d1cp-20 : 0x1.a39ef35793c76p-33;
template <class Real>
constexpr auto kPerLog2 = static_cast<Real>(1.4426950408889634);

/// Adding this to a small number leaves the nearest integer in the last bits.
template <class Real>
constexpr auto kRounder = static_cast<Real>(int64_t{3} << (kMantissaBits<Real> - 1));

/// A NaN wins. Which of two zeros does is unspecified.
template <class Real>
Real greater_or_nan(Real a, Real b) {
#ifdef __CUDACC_RTC__
  if constexpr (kSame<Real, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return select(!(b <= a) & !is_nan(a), b, a);
}

/// The Taylor series of exp from the term of degree `kDegree` on, over that term's power of x.
template <int kDegree, int64_t kFactorial, class Real>
Real exponential_series(Real x) {
  constexpr auto kOwn = static_cast<Real>(1.0 / kFactorial);
  if constexpr (kDegree == (kSame<Real, float> ? 7 : 13)) {
    return kOwn;
  } else {
    return multiply_add(exponential_series<kDegree + 1, kFactorial*(kDegree + 1)>(x), x, kOwn);
  }
}

/// 2^n exp(x - n log 2). It reaches far enough to turn the least number into the greatest.
template <class Real>
Wide<Real> wide_exponential(Real x) {
  constexpr Real kReach = 2 * kExponentBias<Real>;
  x = select(magnitude(x) > kReach, select(x < 0, -kReach, kReach), x);
  const Real shifted = multiply_add(x, kPerLog2<Real>, kRounder<Real>);
  const Real n = shifted - kRounder<Real>;
  const Real rest = multiply_add(n, -kLog2Low<Real>, multiply_add(n, -kLog2High<Real>, x));
  return {exponential_series<0, 1>(rest),
          static_cast<Exponent<Real>>(magnitude_bits(shifted) - magnitude_bits(kRounder<Real>))};
}

template <class Real>
Real exponential(Real x) {
  return wide_exponential(x).rounded();
}

/// exp(x) for a value from which its peak has been taken: x is not positive. In float32 it has half
/// the instructions of exponential(), for an error that the rounding of x mostly outweighs.
template <class Real>
Real weight_under_peak(Real x) {
  if constexpr (kSame<Real, float>) {
    // The polynomial is too small by kSpare and 2^n too large by it. So 2^n is normal where the
    // result is subnormal, and has only zero bits at the bound, where n is -151.
    constexpr float kSpare = 0x1p24F;
    constexpr float kBiasedRounder = kRounder<float> + 151;
    x = greater_or_nan(-104.6F, x);
    const float shifted = multiply_add(x, kPerLog2<float>, kBiasedRounder);
    const float rest = multiply_add(shifted - kBiasedRounder, -0x1.62e43p-1F, x);
    // These have the least relative error of any that start with 1.
    float sum = multiply_add(0x1.0fa358p-7F / kSpare, rest, 0x1.573a36p-5F / kSpare);
    sum = multiply_add(sum, rest, 0x1.555a7ap-3F / kSpare);
    sum = multiply_add(sum, rest, 0x1.fffdc6p-2F / kSpare);
    sum = multiply_add(sum, rest, 0x1.fffff6p-1F / kSpare);
    sum = multiply_add(sum, rest, 1 / kSpare);
    return sum * bit_cast<float>(bit_cast<uint32_t>(shifted) << kMantissaBits<float>);
  } else {
    return exponential(x);
  }
}

/// The sum of 2 z^k / (2 k + 1) from k = `kDegree` on, over z^(kDegree - 1). It fuses nothing,
/// since results are finished by code for any x86-64, where that would be a call.
template <int kDegree, class Real>
Real logarithm_series(Real z) {
  constexpr auto kOwn = static_cast<Real>(2.0 / (2 * kDegree + 1));
  if constexpr (kDegree == (kSame<Real, float> ? 4 : 10)) {
    return z * kOwn;
  } else {
    return z * (kOwn + logarithm_series<kDegree + 1>(z));
  }
}

/// log(x 2^shift) for a positive, normal x, and else some finite number. It is n log 2 + 2
/// atanh(s), where (1 + s) / (1 - s) is within a factor sqrt 2 of 1.
template <class Real>
Real normal_logarithm(Real x, Exponent<Real> shift = 0) {
  using Bits = decltype(magnitude_bits(x));
  const Bits low = magnitude_bits(static_cast<Real>(0.70710678118654752));
  const Bits above = bit_cast<Bits>(x) - low;
  const Bits fraction = above & ((Bits{1} << kMantissaBits<Real>)-1);
  const Real excess = bit_cast<Real>(fraction + low) - 1;
  const auto n = static_cast<Real>(
      static_cast<int32_t>((static_cast<Exponent<Real>>(above) >> kMantissaBits<Real>)+shift));
  const Real s = excess / (2 + excess);
  const Real correction = s * (excess - logarithm_series<1>(s * s)) - n * kLog2Low<Real>;
  return n * kLog2High<Real> + (excess - correction);
}

/// log(x 2^shift).
template <class Real>
Real logarithm(Real x, Exponent<Real> shift = 0) {
  const Wide<Real> normal = Wide<Real>::of(x, shift);
  const Real outside = select(x == 0, -infinity<Real>(), select(x < 0, not_a_number<Real>(), x));
  return select((x > 0) & (x < infinity<Real>()),
                normal_logarithm(normal.mantissa, normal.exponent), outside);
}

/// (base / divisor)^exponent, where neither is negative, also if their quotient is out of range.
template <class Real>
Real power(Real base, Real exponent, Real divisor = 1) {
  const Wide<Real> above = Wide<Real>::of(base);
  const Wide<Real> below = Wide<Real>::of(divisor);
  const Real log = logarithm(above.mantissa / below.mantissa, above.exponent - below.exponent);
  return exponential(select((exponent == 0) | (base == divisor), Real{0}, exponent * log));
}

}  // namespace serried
