#include "core/scalar_bits.h"

#include <cstring>

#include "rules/convert.h"

namespace serried {

std::uint64_t scalar_bits(const Scalar& scalar, DType dtype, Label label) {
  std::uint64_t bits = 0;
  const auto store = [&](auto number, auto element) {
    element = convert<decltype(element)>(number);
    // Converting back shows rounding and saturation, except at the one float just past a 64-bit limit.
    bool exact = convert<decltype(number)>(element) == number;
    if constexpr (kIsFloat<decltype(number)>) {
      exact = exact && number < (dtype == DType::int64 ? 0x1p63 : 0x1p64);
    }
    if (!is_floating(dtype) && !exact) {
      fail<ValueError>(label, " is ", number, ", which ", dtype, " cannot hold");
    }
    std::memcpy(&bits, &element, sizeof element);
  };
  std::visit([&](auto number) { visit_arithmetic(dtype, [&](auto element) { store(number, element); }); }, scalar);
  return bits;
}

}  // namespace serried
