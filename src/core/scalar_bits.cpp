#include "core/scalar_bits.h"

#include "rules/convert.h"

namespace serried {

std::uint64_t scalar_bits(const Scalar& scalar, DType dtype, Label label) {
  const auto holds = [](auto number, auto element) {
    // Converting back shows rounding and saturation, except at the float just past a 64-bit limit.
    using Element = decltype(element);
    const bool at_limit =
        kIsFloat<decltype(number)> && number >= (kSame<Element, int64_t> ? 0x1p63 : 0x1p64);
    return !at_limit && convert<decltype(number)>(convert<Element>(number)) == number;
  };
  return std::visit(
      [&](auto number) {
        if (!is_floating(dtype) &&
            !visit_arithmetic(dtype, [&](auto element) { return holds(number, element); })) {
          fail<ValueError>(label, " is ", number, ", which ", dtype, " cannot hold");
        }
        return convert_to_bits(number, dtype);
      },
      scalar);
}

}  // namespace serried
