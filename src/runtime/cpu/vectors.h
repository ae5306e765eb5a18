// The vector units that loops are compiled for, and the compiler's own vectors. A file of loops
// includes this before Highway, which then includes that file again for each target.
#pragma once

#include <utility>

// On x86 the targets are AVX-512, AVX2 and the baseline, and on Arm SVE and NEON. The other steps
// would only add build time.
#define HWY_DISABLED_TARGETS \
  ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3 | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

// The width of the compiler's own vectors, for the target at hand. They have a fixed size, so
// beside SVE they live in NEON's registers.
#define SERRIED_VECTOR_BYTES (HWY_HAVE_SCALABLE ? 16 : serried::greater<int>(HWY_MAX_BYTES, 16))

namespace serried::cpu {

template <class Value, int kWidth>
using VectorOf [[gnu::vector_size(kWidth * sizeof(Value))]] = Value;

/// One round of a transposition. Vector units interleave within 16 bytes, and swap larger blocks.
template <int kDistance, class Vector, int... kLane>
[[gnu::always_inline]] inline void exchange_lanes(Vector& low, Vector& high,
                                                  std::integer_sequence<int, kLane...> /*lanes*/) {
  constexpr int kWidth = sizeof...(kLane);
  constexpr int kBlock = 16 / sizeof(low[0]);
  constexpr auto source = [](int lane, int half) {
    if (kDistance < kBlock)
      return lane % 2 * kWidth + (lane & -kBlock) + (lane % kBlock + half * kBlock) / 2;
    return ((lane & kDistance) != 0 ? kWidth : 0) + (lane & ~kDistance) + half * kDistance;
  };
  const Vector lower = __builtin_shufflevector(low, high, source(kLane, 0)...);
  high = __builtin_shufflevector(low, high, source(kLane, 1)...);
  low = lower;
}

/// Inlined, so that it takes the vector unit of its caller.
template <class Vector, int kWidth, int kDistance = kWidth / 2>
[[gnu::always_inline]] inline void transpose(Vector (&square)[kWidth]) {
#pragma GCC unroll 16
  for (int i = 0; i < kWidth; ++i) {
    if ((i & kDistance) != 0) continue;
    exchange_lanes<kDistance>(square[i], square[i + kDistance],
                              std::make_integer_sequence<int, kWidth>{});
  }
  if constexpr (kDistance > 1) transpose<Vector, kWidth, kDistance / 2>(square);
}

}  // namespace serried::cpu
