// Rounds up or down at random, so that the mean is the number itself. docs/numerics.md has the
// rule.
#pragma once

#include "scalar/convert.h"

namespace serried {

/// One of the two numbers of `Small` around `x`. It is the larger in magnitude if the share of the
/// gap that `x` has passed, plus the leading 24 bits of `noise` as a fraction, reaches 1. What lies
/// past the largest finite number stays, so that no infinity comes by chance.
template <class Small>
float round_at_random(float x, uint32_t noise) {
  using Format = SmallFormat<Small>;
  constexpr uint32_t kDropped = Format::kDroppedBits;
  constexpr uint32_t kLargest = ((Format::kFirstSpecial - 1) << kDropped) + Format::kRebias;
  // NOLINTNEXTLINE(misc-const-correctness): only bfloat16 leaves it as it is
  auto rounded =
      bit_cast<float>((bit_cast<uint32_t>(x) + (noise >> (32 - kDropped))) & (~0U << kDropped));
  if constexpr (Format::kRebias != 0) {
    const auto least = bit_cast<float>(Format::kLeastNormal - ((23 - kDropped) << 23));
    const bool is_subnormal = magnitude(x) < bit_cast<float>(Format::kLeastNormal);
    const float steps = (is_subnormal ? magnitude(x) : 0) * (1 / least);
    const auto whole = static_cast<float>(static_cast<int32_t>(steps));
    const float lacking = 1 - static_cast<float>(static_cast<int32_t>(noise >> 8)) * 0x1p-24F;
    const float size = (whole + (steps - whole >= lacking ? 1.0F : 0.0F)) * least;
    const uint32_t sign = bit_cast<uint32_t>(x) & 0x80000000U;
    rounded = is_subnormal ? bit_cast<float>(bit_cast<uint32_t>(size) | sign) : rounded;
  }
  return magnitude(x) < bit_cast<float>(kLargest) ? rounded : x;
}

}  // namespace serried
