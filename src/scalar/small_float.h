// Between float32 and the narrower floats, without branches.
#pragma once

#include "scalar/scalar.h"

namespace serried {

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

  /// Exact.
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
    uint32_t code = (size - kRebias + (1U << (kDroppedBits - 1)) - 1 + odd) >> kDroppedBits;
    if constexpr (kRebias != 0) {
      // This float's last place is the least subnormal, so adding it does the rounding.
      constexpr uint32_t kAnchor = kLeastNormal + (kDroppedBits << 23);
      const auto anchored = bit_cast<uint32_t>(magnitude(x) + bit_cast<float>(kAnchor));
      code = size < kLeastNormal ? anchored - kAnchor : code;
    }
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

}  // namespace serried
