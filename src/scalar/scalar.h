// The scalar types and primitives under every rule. Like all that kernels include, this file
// includes no system header, so that the host compiler and NVRTC compile the same text.
#pragma once

#include "serried/dtype.h"

#ifdef __CUDACC_RTC__
#define SERRIED_LIBC(function) ::function
#define SERRIED_NO_UNROLL _Pragma("unroll 1")
#define SERRIED_UNROLL _Pragma("unroll")
#else
#define SERRIED_LIBC(function) __builtin_##function
#define SERRIED_NO_UNROLL _Pragma("GCC unroll 1")
#define SERRIED_UNROLL
#endif

namespace serried {

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
static_assert(sizeof(int64_t) == 8);

/// A stored bool. Any byte but zero is true, which a C++ bool may not hold.
struct Bool {
  uint8_t byte;
};

/// A float narrower than float32, as its bits.
template <class Bits, int kExponent, int kMantissa>
struct SmallFloat {
  Bits bits;
};
using Float16 = SmallFloat<uint16_t, 5, 10>;
using BFloat16 = SmallFloat<uint16_t, 8, 7>;
using Float8E4M3 = SmallFloat<uint8_t, 4, 3>;
using Float8E5M2 = SmallFloat<uint8_t, 5, 2>;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <bool kFirst, class A, class B>
struct Choose {
  using Type = A;
};
template <class A, class B>
struct Choose<false, A, B> {
  using Type = B;
};
template <bool kFirst, class A, class B>
using Either = typename Choose<kFirst, A, B>::Type;

template <class T>
constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;
template <class T>
constexpr bool kIsSmallFloat = false;
template <class Bits, int kExponent, int kMantissa>
constexpr bool kIsSmallFloat<SmallFloat<Bits, kExponent, kMantissa>> = true;

// The limits of the integer types.
template <class T>
constexpr bool kIsSigned = static_cast<T>(-1) < static_cast<T>(1);
template <class T>
constexpr T kHighest = static_cast<T>(~uint64_t{0} >> (64 - 8 * sizeof(T) + kIsSigned<T>));
template <class T>
constexpr T kLowest = static_cast<T>(~kHighest<T>);

template <class Real>
constexpr Real kLargestFloat = kSame<Real, float> ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;

/// The float in which elements are multiplied or weighed.
template <class Element>
using RealFor = Either<kSame<Element, double>, double, float>;

template <class To, class From>
To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  SERRIED_LIBC(memcpy)(&to, &from, sizeof(To));
  return to;
}

template <class T>
constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
constexpr T greater(T a, T b) {
  return a < b ? b : a;
}
template <class T>
constexpr T clamped(T value, T low, T high) {
  return lesser(greater(value, low), high);
}
template <class T>
constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

/// The upper half of a product.
inline uint64_t high_product(uint64_t a, uint64_t b) {
#ifdef __CUDACC_RTC__
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
#endif
}

/// How many bits it takes to write the number.
inline int bit_width(uint64_t x) {
#ifdef __CUDACC_RTC__
  return 64 - __clzll(static_cast<long long>(x));
#else
  return x == 0 ? 0 : 64 - __builtin_clzll(x);
#endif
}

template <class T>
bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}
template <class T>
T infinity() {
  return static_cast<T>(bit_cast<float>(0x7f800000U));
}
template <class T>
T not_a_number() {
  return static_cast<T>(bit_cast<float>(0x7fc00000U));
}

inline float magnitude(float x) { return SERRIED_LIBC(fabsf)(x); }
inline double magnitude(double x) { return SERRIED_LIBC(fabs)(x); }
inline float square_root(float x) { return SERRIED_LIBC(sqrtf)(x); }
inline double square_root(double x) { return SERRIED_LIBC(sqrt)(x); }
inline float nearest_integer(float x) { return SERRIED_LIBC(rintf)(x); }
inline double nearest_integer(double x) { return SERRIED_LIBC(rint)(x); }
/// a * b + c, rounded once.
inline float multiply_add(float a, float b, float c) { return SERRIED_LIBC(fmaf)(a, b, c); }
inline double multiply_add(double a, double b, double c) { return SERRIED_LIBC(fma)(a, b, c); }

/// Calls `visit` with a value of the type that stores an arithmetic `dtype`.
template <class Visit>
constexpr auto visit_arithmetic(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::boolean:
      return visit(Bool{});
    case DType::int8:
      return visit(int8_t{});
    case DType::int16:
      return visit(int16_t{});
    case DType::int32:
      return visit(int32_t{});
    case DType::int64:
      return visit(int64_t{});
    case DType::uint8:
      return visit(uint8_t{});
    case DType::uint16:
      return visit(uint16_t{});
    case DType::uint32:
      return visit(uint32_t{});
    case DType::uint64:
      return visit(uint64_t{});
    case DType::float16:
      return visit(Float16{});
    case DType::bfloat16:
      return visit(BFloat16{});
    case DType::float32:
      return visit(float{});
    default:
      return visit(double{});
  }
}

/// As visit_arithmetic(), for any dtype but the complex ones.
template <class Visit>
constexpr auto visit_real(DType dtype, Visit visit) {
  if (dtype == DType::float8_e4m3fn) return visit(Float8E4M3{});
  if (dtype == DType::float8_e5m2) return visit(Float8E5M2{});
  return visit_arithmetic(dtype, visit);
}

template <class T>
constexpr DType find_dtype() {
  int index = 0;
  while (!visit_real(DType(index), [](auto stored) { return kSame<decltype(stored), T>; })) {
    ++index;
  }
  return DType(index);
}
template <class T>
constexpr DType kDTypeOf = find_dtype<T>();

}  // namespace serried
