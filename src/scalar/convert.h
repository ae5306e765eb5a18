// How a value of one dtype becomes another. docs/numerics.md states these rules in words.
#pragma once

#include "scalar/scalar.h"
#include "scalar/small_float.h"

namespace serried {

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

/// The low `bytes` of `bits`.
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
