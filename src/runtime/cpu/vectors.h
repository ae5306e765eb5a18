// The compiler's own vectors, to work across rows that lie side by side.
#pragma once

#include <utility>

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
