// A float with an exponent of its own, for products that must not leave the range on their way.
#pragma once

#include "scalar/scalar.h"

namespace serried {

/// An integer of a float's size.
template <class Real>
using Exponent = Either<kSame<Real, float>, int32_t, int64_t>;

template <class Real>
constexpr int kMantissaBits = kSame<Real, float> ? 23 : 52;
template <class Real>
constexpr Exponent<Real> kExponentBias = kSame<Real, float> ? 127 : 1023;

/// For an exponent that a normal number has.
template <class Real>
Real power_of_two(Exponent<Real> exponent) {
  return bit_cast<Real>((exponent + kExponentBias<Real>) << kMantissaBits<Real>);
}

/// The bits of a number's magnitude, which count up as that does.
template <class Real>
auto magnitude_bits(Real x) {
  return bit_cast<Either<kSame<Real, float>, uint32_t, uint64_t>>(magnitude(x));
}

/// The number `mantissa * 2^exponent`. The mantissa of a zero, an infinity or a NaN is that itself.
template <class Real>
struct Wide {
  Real mantissa;
  Exponent<Real> exponent;

  /// Exact. The mantissa is below 4, and only that of a subnormal number is below 1.
  static Wide of(Real x, Exponent<Real> exponent = 0) {
    const auto biased = static_cast<Exponent<Real>>(magnitude_bits(x) >> kMantissaBits<Real>);
    const auto own = lesser(biased, 2 * kExponentBias<Real> - 1) - kExponentBias<Real>;
    return {x * power_of_two<Real>(-own), exponent + own};
  }

  /// Rounds as a product of plain floats does within their range. The mantissa may grow, so only a
  /// few of these may follow each other.
  [[nodiscard]] Wide times(Wide other) const {
    return {mantissa * other.mantissa, exponent + other.exponent};
  }

  /// Likewise, for a product of up to a chunk of plain floats.
  [[nodiscard]] Wide times(Real x) const {
    const Wide product = times(of(x));
    return of(product.mantissa, product.exponent);
  }

  /// Likewise, for any number of factors. The exponent saturates.
  Wide operator*(Wide other) const {
    constexpr Exponent<Real> kMost = kHighest<Exponent<Real>> / 8;
    const Wide product = times(other);
    return of(product.mantissa, clamped(product.exponent, -kMost, kMost));
  }

  [[nodiscard]] Real rounded() const {
    constexpr Exponent<Real> kMost = 2 * (kExponentBias<Real> - 1);
    const Exponent<Real> whole = clamped(exponent, -kMost, kMost);
    return mantissa * power_of_two<Real>(whole >> 1) * power_of_two<Real>(whole - (whole >> 1));
  }
};

}  // namespace serried
