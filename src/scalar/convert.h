// How a value of one dtype becomes another. docs/numerics.md states these rules in words.
#pragma once

#include "scalar/scalar.h"

namespace serried {

/// Converts between float32 and a narrower float, without branches.
template <class Small>
struct SmallFormat;

template <class Bits, int kExponent, int kMantissa>
struct SmallFormat<SmallFloat<Bits, kExponent, kMantissa>> {
  using Small = SmallFloat<Bits, kExponent, kMantissa>;

  static constexpr int kSignBit = kExponent + kMantissa;
  static constexpr int kDroppedBits = 23 - kMantissa;
  static constexpr uint32_t kRebias = (128U - (1U << (kExponent - 1))) << 23;
  static constexpr uint32_t kLeastNormal = kRebias + (1U << 23);  // as float32 bits
  static constexpr uint32_t kNan = (1U << kSignBit) - 1;
  // e4m3fn has no infinity: its top exponent holds numbers, and one NaN.
  static constexpr uint32_t kFirstSpecial =
      kSame<Small, Float8E4M3> ? kNan : ((1U << kExponent) - 1) << kMantissa;
  static constexpr uint32_t kOverflow = sizeof(Bits) == 1 ? kFirstSpecial - 1 : kFirstSpecial;

  /// Never rounds, as float32 holds every value of a narrower float.
  static float widen(Small x) {
    if constexpr (kSame<Small, BFloat16>) {
      return bit_cast<float>(uint32_t{x.bits} << 16);
#ifdef __CUDACC_RTC__
    } else if constexpr (kSame<Small, Float16>) {
      float wide;
      asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
      return wide;
#endif
    } else {
      const uint32_t code = x.bits & kNan;
      const uint32_t shifted = code << kDroppedBits;
      const float subnormal =
          bit_cast<float>(shifted + kLeastNormal) - bit_cast<float>(kLeastNormal);
      uint32_t wide = code < (1U << kMantissa) ? bit_cast<uint32_t>(subnormal) : shifted + kRebias;
      wide = code >= kFirstSpecial ? wide | 0x7f800000U : wide;
      return bit_cast<float>(wide | (uint32_t{x.bits} >> kSignBit << 31));
    }
  }

  /// Rounds to nearest even. Overflow gives infinity, except that 8-bit floats saturate.
  static Small narrow(float x) {
#ifdef __CUDACC_RTC__
    // One instruction gives the same bits as the code below.
    uint16_t narrowed;
    if constexpr (kSame<Small, Float16>) {
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrowed) : "f"(x));
      return {narrowed};
    } else if constexpr (kSame<Small, BFloat16>) {
      asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrowed) : "f"(x));
      return {narrowed};
    } else if constexpr (__CUDA_ARCH__ >= 900 && kSame<Small, Float8E4M3>) {
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(narrowed) : "f"(x));
      return {static_cast<Bits>(narrowed)};
    } else if constexpr (__CUDA_ARCH__ >= 900) {
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(narrowed) : "f"(x));
      return {static_cast<Bits>(narrowed)};
    }
#endif
    const auto bits = bit_cast<uint32_t>(x);
    const uint32_t size = bits & 0x7fffffffU;
    const uint32_t odd = (size >> kDroppedBits) & 1;
    const uint32_t half = (1U << (kDroppedBits - 1)) - 1 + odd;
    // With float32's exponent, an overflow becomes infinity by itself.
    if constexpr (kRebias == 0)
      return {static_cast<Bits>((is_nan(x) ? kNan << kDroppedBits : bits + half) >> kDroppedBits)};
    // This float's last place is the least subnormal, so adding it does the rounding.
    constexpr uint32_t kAnchor = kLeastNormal + (kDroppedBits << 23);
    const auto anchored = bit_cast<uint32_t>(magnitude(x) + bit_cast<float>(kAnchor));
    uint32_t code =
        size < kLeastNormal ? anchored - kAnchor : (size - kRebias + half) >> kDroppedBits;
    code = lesser(code, uint32_t{kOverflow}) | (bits >> 31 << kSignBit);
    return {static_cast<Bits>(is_nan(x) ? kNan : code)};
  }
};

// Rounding to odd keeps a trace of the dropped bits in the last place. A later rounding to fewer
// bits then gives what one direct rounding would.

inline float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  const double size = magnitude(static_cast<double>(nearest));
  const uint32_t truncated = bit_cast<uint32_t>(nearest) - (size > magnitude(x) ? 1 : 0);
  return bit_cast<float>(truncated | (size != magnitude(x) ? 1 : 0));
}

inline double round_to_odd(uint64_t x) {
  constexpr uint64_t kLow = 0x7ff;  // the bits that a float64 may have no room for
  return static_cast<double>((x >> 53) == 0 ? x : (x | ((x & kLow) + kLow)) & ~kLow);
}

inline double round_to_odd(int64_t x) {
  const auto bits = static_cast<uint64_t>(x);
  return x < 0 ? -round_to_odd(0 - bits) : round_to_odd(bits);
}

template <class To, class From>
To integer_from_float(From x, Rounding rounding) {
  constexpr auto kLow = static_cast<From>(kLowest<To>);
  constexpr auto kPastHigh = static_cast<From>(kHighest<To> / 2 + 1) * 2;  // NOLINT: a power of 2
  const From whole = rounding == Rounding::nearest ? nearest_integer(x) : x;
  const bool fits = whole > kLow && whole < kPastHigh;
  const auto inside = static_cast<To>(fits ? whole : From{0});
  return whole >= kPastHigh ? kHighest<To> : whole <= kLow ? kLowest<To> : inside;
}

template <class To, class From>
To integer_from_integer(From x) {
  if constexpr (uint64_t{kHighest<From>} > uint64_t{kHighest<To>}) {
    x = lesser(x, static_cast<From>(kHighest<To>));
  }
  if constexpr (int64_t{kLowest<From>} < int64_t{kLowest<To>}) {
    x = greater(x, static_cast<From>(kLowest<To>));
  }
  return static_cast<To>(x);
}

template <class To, class From>
To small_float_from(From x) {
  if constexpr (kSame<From, float>) {
    return SmallFormat<To>::narrow(x);
  } else if constexpr (sizeof(From) <= 2) {
    return small_float_from<To>(static_cast<float>(x));
  } else if constexpr (sizeof(From) == 4) {
    return small_float_from<To>(static_cast<double>(x));
  } else {
    return small_float_from<To>(round_to_odd(x));
  }
}

template <class To, class From>
To convert(From x, Rounding rounding = Rounding::nearest) {
  if constexpr (kSame<From, Bool>) {
    return convert<To>(static_cast<uint8_t>(x.byte != 0));
  } else if constexpr (kIsSmallFloat<From>) {
    return convert<To>(SmallFormat<From>::widen(x), rounding);
  } else if constexpr (kSame<To, Bool>) {
    return {static_cast<uint8_t>(x != 0)};
  } else if constexpr (kIsSmallFloat<To>) {
    return small_float_from<To>(x);
  } else if constexpr (kIsFloat<To>) {
    return static_cast<To>(x);
  } else if constexpr (kIsFloat<From>) {
    return integer_from_float<To>(x, rounding);
  } else {
    return integer_from_integer<To>(x);
  }
}

/// The element size of an arithmetic dtype, without the table that a kernel would have to carry.
constexpr int arithmetic_bytes(DType dtype) {
  constexpr uint64_t kNibbles = [] {
    uint64_t nibbles = 0;
    for (int i = 0; is_arithmetic(DType(i)); ++i)
      nibbles |= static_cast<uint64_t>(info(DType(i)).bytes) << (4 * i);
    return nibbles;
  }();
  return static_cast<int>(kNibbles >> (4 * static_cast<int>(dtype))) & 15;
}

/// convert() to an arithmetic dtype that is only known at run time. The low bytes hold the element.
template <class From>
uint64_t convert_to_bits(From x, DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return convert<Bool>(x).byte;
    case DType::float16:
      return convert<Float16>(x).bits;
    case DType::bfloat16:
      return convert<BFloat16>(x).bits;
    case DType::float32:
      return bit_cast<uint32_t>(convert<float>(x));
    case DType::float64:
      return bit_cast<uint64_t>(convert<double>(x));
    default:
      break;
  }
  const int spare_bits = 64 - 8 * arithmetic_bytes(dtype);
  if (!is_signed_integer(dtype))
    return lesser(convert<uint64_t>(x), kHighest<uint64_t> >> spare_bits);
  return clamped(convert<int64_t>(x), kLowest<int64_t> >> spare_bits,
                 kHighest<int64_t> >> spare_bits);
}

/// Stores the low `bytes` of `bits`.
inline void store_bytes(void* to, uint64_t bits, int bytes) {
  if (bytes == 1) *static_cast<uint8_t*>(to) = static_cast<uint8_t>(bits);
  if (bytes == 2) *static_cast<uint16_t*>(to) = static_cast<uint16_t>(bits);
  if (bytes == 4) *static_cast<uint32_t*>(to) = static_cast<uint32_t>(bits);
  if (bytes == 8) *static_cast<uint64_t*>(to) = bits;
}

inline void store_bits(void* data, int64_t offset, uint64_t bits, DType dtype) {
  const int bytes = arithmetic_bytes(dtype);
  store_bytes(static_cast<char*>(data) + offset * bytes, bits, bytes);
}

}  // namespace serried
