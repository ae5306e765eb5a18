// A list that the threads of a block fill together.
#pragma once

#include "scalar/scalar.h"

namespace serried::cuda {

/// Lies in shared memory. It drops what does not fit, as only bad offsets give it that much.
template <class Item, int kCapacity>
struct Queue {
  Item items[kCapacity];
  int pushed;

  /// Appends `make(0)` to `make(count - 1)`, and gives the place of the first, or -1 if they do not
  /// fit.
  template <class Make>
  int push(int count, Make make) {
    const int first = atomicAdd(&pushed, count);
#pragma unroll 1
    for (int i = 0; i < lesser(count, kCapacity - first); ++i) items[first + i] = make(i);
    return first < kCapacity ? first : -1;
  }
  int push(const Item& item) {
    return push(1, [&](int) { return item; });
  }
  [[nodiscard]] int size() const { return lesser(pushed, kCapacity); }
};

}  // namespace serried::cuda
