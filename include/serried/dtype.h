// Element types. GPU kernels include this file, so it includes nothing.
#pragma once

namespace serried {

enum class DType : unsigned char {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  float8_e4m3fn,
  float8_e5m2,
  complex64,
  complex128,
};

constexpr int kDTypeCount = static_cast<int>(DType::complex128) + 1;

/// `truncate` is for a float that becomes an integer, and `stochastic` for one that becomes a half
/// or a float8. All else is rounded to nearest even.
enum class Rounding : unsigned char { nearest, truncate, stochastic };

struct DTypeInfo {
  const char* name;
  int bytes;
};

inline constexpr DTypeInfo kDTypeInfo[kDTypeCount] = {
    {"bool", 1},      {"int8", 1},        {"int16", 2},   {"int32", 4},         {"int64", 8},
    {"uint8", 1},     {"uint16", 2},      {"uint32", 4},  {"uint64", 8},        {"float16", 2},
    {"bfloat16", 2},  {"float32", 4},     {"float64", 8}, {"float8_e4m3fn", 1}, {"float8_e5m2", 1},
    {"complex64", 8}, {"complex128", 16},
};

constexpr DTypeInfo info(DType dtype) { return kDTypeInfo[static_cast<int>(dtype)]; }

constexpr bool is_signed_integer(DType dtype) {
  return dtype >= DType::int8 && dtype <= DType::int64;
}

constexpr bool is_floating(DType dtype) {
  return dtype >= DType::float16 && dtype <= DType::float8_e5m2;
}

/// Whether it is a float narrower than float32.
constexpr bool is_small_float(DType dtype) { return is_floating(dtype) && info(dtype).bytes < 4; }

constexpr bool is_complex(DType dtype) { return dtype >= DType::complex64; }

/// Whether operators compute with this type. The others are only converted or copied.
constexpr bool is_arithmetic(DType dtype) { return dtype <= DType::float64; }

}  // namespace serried
