// Vectors of four values, to work across rows that lie side by side.
#pragma once

namespace serried::cpu {

template <class Value>
using Quad [[gnu::vector_size(4 * sizeof(Value))]] = Value;

/// Inlined, so that it takes the vector unit of its caller.
template <class Vector>
[[gnu::always_inline]] inline void transpose(Vector (&square)[4]) {
  const Vector mixed[4] = {__builtin_shufflevector(square[0], square[1], 0, 4, 1, 5),
                           __builtin_shufflevector(square[0], square[1], 2, 6, 3, 7),
                           __builtin_shufflevector(square[2], square[3], 0, 4, 1, 5),
                           __builtin_shufflevector(square[2], square[3], 2, 6, 3, 7)};
  square[0] = __builtin_shufflevector(mixed[0], mixed[2], 0, 1, 4, 5);
  square[1] = __builtin_shufflevector(mixed[0], mixed[2], 2, 3, 6, 7);
  square[2] = __builtin_shufflevector(mixed[1], mixed[3], 0, 1, 4, 5);
  square[3] = __builtin_shufflevector(mixed[1], mixed[3], 2, 3, 6, 7);
}

}  // namespace serried::cpu
