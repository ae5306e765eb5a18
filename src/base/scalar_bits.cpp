#include "base/scalar_bits.h"

#include "scalar/convert.h"

namespace serried {

bool holds_exactly(DType dtype, const Scalar& scalar) {
  const auto holds = []<class Number, class Element>(Number number, Element) {
    // Converting back shows rounding and saturation, except at the float just past a 64-bit limit.
    const bool at_limit = kIsFloat<Number> && number >= (kSame<Element, int64_t> ? 0x1p63 : 0x1p64);
    return !at_limit && convert<Number>(convert<Element>(number)) == number;
  };
  return std::visit(
      [&](auto number) {
        return visit_arithmetic(dtype, [&](auto element) { return holds(number, element); });
      },
      scalar);
}

std::uint64_t scalar_bits(const Scalar& scalar, DType dtype, Label label) {
  if (is_complex(dtype)) dtype = dtype == DType::complex64 ? DType::float32 : DType::float64;
  return std::visit(
      [&](auto number) -> std::uint64_t {
        if (dtype == DType::float8_e4m3fn) return convert<Float8E4M3>(number).bits;
        if (dtype == DType::float8_e5m2) return convert<Float8E5M2>(number).bits;
        if (!is_floating(dtype) && !holds_exactly(dtype, scalar)) {
          fail<ValueError>(label, " is ", number, ", which ", dtype, " cannot hold");
        }
        return convert_to_bits(number, dtype);
      },
      scalar);
}

}  // namespace serried
