// The conversion rules, against the formats' definitions worked out in long double.
#include "scalar/convert.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace serried {
namespace {

struct Format {
  int exponent_bits;
  int mantissa_bits;
  unsigned largest_code;
  bool saturates;

  [[nodiscard]] unsigned sign() const { return 1U << (exponent_bits + mantissa_bits); }

  /// One past the largest code gives the number that would have come next.
  [[nodiscard]] long double value(unsigned code) const {
    const int exponent = static_cast<int>(code >> mantissa_bits);
    const unsigned significand =
        (code & ((1U << mantissa_bits) - 1)) + (exponent > 0 ? 1U << mantissa_bits : 0);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    return std::ldexp(static_cast<long double>(significand),
                      std::max(exponent, 1) - bias - mantissa_bits);
  }
};

/// Around the midpoint between `code` and the next one, only the exact tie may go either way.
template <class Small, class Wide>
void check_midpoint(Format format, unsigned code, Wide below, Wide tie, Wide above) {
  const unsigned next = format.saturates ? std::min(code + 1, format.largest_code) : code + 1;
  ASSERT_EQ(convert<Small>(below).bits, code);
  ASSERT_EQ(convert<Small>(tie).bits, code % 2 == 0 ? code : next);
  ASSERT_EQ(convert<Small>(above).bits, next);
  if constexpr (std::numeric_limits<Wide>::is_signed) {
    ASSERT_EQ(convert<Small>(-above).bits, next | format.sign());
  }
}

template <class Small>
void check_format(Format format) {
  using Bits = decltype(Small::bits);
  for (unsigned code = 0; code <= format.largest_code; ++code) {
    ASSERT_EQ(convert<float>(Small{static_cast<Bits>(code)}), format.value(code));
    ASSERT_EQ(convert<double>(Small{static_cast<Bits>(code | format.sign())}), -format.value(code));
    ASSERT_EQ(convert<Small>(static_cast<float>(format.value(code))).bits, code);

    const long double tie = (format.value(code) + format.value(code + 1)) / 2;
    const auto single = static_cast<float>(tie);
    check_midpoint<Small>(format, code, std::nextafter(single, 0.0F), single,
                          std::nextafter(single, INFINITY));
    const auto wide = static_cast<double>(tie);
    check_midpoint<Small>(format, code, std::nextafter(wide, 0.0), wide,
                          std::nextafter(wide, HUGE_VAL));
    if (format.value(code + 1) - format.value(code) >= 2 && tie < 0x1p64L) {
      const auto whole = static_cast<uint64_t>(tie);
      check_midpoint<Small>(format, code, whole - 1, whole, whole + 1);
      if (tie < 0x1p63L) check_midpoint<Small, int64_t>(format, code, whole - 1, whole, whole + 1);
      if (tie < 0x1p31L) check_midpoint<Small, int32_t>(format, code, whole - 1, whole, whole + 1);
    }
  }
  const unsigned overflow = format.largest_code + (format.saturates ? 0 : 1);
  EXPECT_EQ(convert<Small>(INFINITY).bits, overflow);
  EXPECT_EQ(convert<Small>(1e300).bits, overflow);
  EXPECT_EQ(convert<Small>(-1e-300).bits, format.sign());
  EXPECT_TRUE(std::isnan(convert<float>(convert<Small>(NAN))));
  EXPECT_TRUE(std::isnan(convert<float>(convert<Small>(-std::nan("")))));
}

TEST(Convert, Float16) { check_format<Float16>({5, 10, 0x7bff, false}); }
TEST(Convert, BFloat16) { check_format<BFloat16>({8, 7, 0x7f7f, false}); }
TEST(Convert, Float8E4M3) { check_format<Float8E4M3>({4, 3, 0x7e, true}); }
TEST(Convert, Float8E5M2) { check_format<Float8E5M2>({5, 2, 0x7b, true}); }

TEST(Convert, InfinitiesWiden) {
  EXPECT_EQ(convert<float>(Float16{0xfc00}), -INFINITY);
  EXPECT_EQ(convert<float>(BFloat16{0x7f80}), INFINITY);
  EXPECT_EQ(convert<float>(Float8E5M2{0x7c}), INFINITY);
}

template <class To, class From>
void check_saturation(From x) {
  using Limits = std::numeric_limits<To>;
  const auto exact = static_cast<long double>(x);
  const auto saturated = [](long double whole) {
    return static_cast<To>(std::clamp<long double>(whole, Limits::min(), Limits::max()));
  };
  ASSERT_EQ(convert<To>(x), saturated(std::nearbyint(exact))) << exact;
  ASSERT_EQ(convert<To>(x, Rounding::truncate), saturated(std::trunc(exact))) << exact;
  ASSERT_EQ(static_cast<To>(convert_to_bits(x, kDTypeOf<To>)), saturated(std::nearbyint(exact)));
}

template <class... To>
void check_integers() {
  for (int power = 0; power <= 65; ++power) {
    for (const long double step : {-1.5L, -1.0L, -0.5L, -0.25L, 0.0L, 0.5L, 0.75L, 1.0L}) {
      for (const long double x :
           {std::ldexp(1.0L, power) + step, -std::ldexp(1.0L, power) + step}) {
        (check_saturation<To>(static_cast<float>(x)), ...);
        (check_saturation<To>(static_cast<double>(x)), ...);
        if (x >= -0x1p63L && x < 0x1p63L) (check_saturation<To>(static_cast<int64_t>(x)), ...);
        if (x >= 0 && x < 0x1p64L) (check_saturation<To>(static_cast<uint64_t>(x)), ...);
      }
    }
  }
  (check_saturation<To>(INFINITY), ...);
  (check_saturation<To>(-HUGE_VAL), ...);
  EXPECT_TRUE(((convert<To>(NAN) == 0) && ...));
}

TEST(Convert, IntegersRoundToEvenAndSaturate) {
  check_integers<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>();
}

TEST(Convert, Bool) {
  EXPECT_EQ(convert<Bool>(0.25F).byte, 1);
  EXPECT_EQ(convert<Bool>(NAN).byte, 1);
  EXPECT_EQ(convert<Bool>(-0.0).byte, 0);
  EXPECT_EQ(convert<Bool>(int64_t{1} << 40).byte, 1);
  EXPECT_EQ(convert<float>(Bool{255}), 1);
}

}  // namespace
}  // namespace serried
