// What a copy does to each element.
#pragma once

#include "scalar/convert.h"

namespace serried {

/// A complex number, which is only ever copied.
template <class Half>
struct Pair {
  Half halves[2];
};

/// Calls `visit` with a value of a type that has the size and alignment of `dtype`.
template <class Visit>
constexpr auto visit_bits(DType dtype, Visit visit) {
  if (dtype == DType::complex64) return visit(Pair<uint32_t>{});
  switch (info(dtype).bytes) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    case 8:
      return visit(uint64_t{});
    default:
      return visit(Pair<uint64_t>{});
  }
}

/// Whether float32 holds every value of a real dtype.
constexpr bool fits_float32(DType dtype) {
  return dtype == DType::float32 || info(dtype).bytes <= 2;
}

/// Whether a scale is applied in float32. If not, it is applied in float64.
constexpr bool scales_in_float32(DType from, DType to) {
  return fits_float32(from) && fits_float32(to);
}

/// A factor for each row or, with a stride of 0, one for all. Without `data` it is `number`.
struct Scales {
  const void* data;
  int64_t stride;
  double number;
  DType dtype;

  [[nodiscard]] double at(int64_t row) const {
    if (data == nullptr) return number;
    return visit_arithmetic(dtype, [&](auto element) {
      return convert<double>(static_cast<const decltype(element)*>(data)[row * stride]);
    });
  }
};

/// convert(), but every NaN comes out the same: devices differ in what they keep of a payload.
template <class To, class From>
To cast_element(From x, Rounding rounding) {
  const To converted = convert<To>(x, rounding);
  if constexpr (kIsFloat<To> && (kIsFloat<From> || kIsSmallFloat<From>)) {
    return is_nan(converted) ? not_a_number<To>() : converted;
  } else {
    return converted;
  }
}

template <class FromType, class ToType>
struct PlainCast {
  using From = FromType;
  using To = ToType;
  struct Factor {};

  static Factor factor(const Scales& /*scales*/, int64_t /*row*/) { return {}; }

  static To apply(From x, Factor /*factor*/, [[maybe_unused]] Rounding rounding) {
    if constexpr (kSame<From, To>) {
      return x;
    } else {
      return cast_element<To>(x, rounding);
    }
  }
};

template <class FromType, class ToType>
struct ScaledCast {
  using From = FromType;
  using To = ToType;
  using Factor = Either<scales_in_float32(kDTypeOf<From>, kDTypeOf<To>), float, double>;

  static Factor factor(const Scales& scales, int64_t row) {
    return static_cast<Factor>(scales.at(row));
  }

  static To apply(From x, Factor factor, Rounding rounding) {
    return cast_element<To>(convert<Factor>(x) * factor, rounding);
  }
};

}  // namespace serried
