// Loads and stores of global memory.
#pragma once

#include "scalar/scalar.h"

namespace serried::cuda {

/// Elements that are loaded or stored together.
template <class Element, int kCount>
struct alignas(sizeof(Element) * kCount) Vector {
  Element at[kCount];
};

// The functions below tell the compiler that an address is in global memory, which it cannot see of
// one from a table. Loads and stores are then cheaper, and may pass those to shared memory.

/// An element of one byte gets an integer's pointer: NVRTC 13.0 fails on that of so small a struct.
template <class T>
auto* in_global(int64_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* pointer = reinterpret_cast<Either<sizeof(T) == 1, uint8_t, T>*>(address);
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

template <class T>
T load_global(int64_t address) {
  if constexpr (sizeof(T) == 1) {
    return bit_cast<T>(*in_global<T>(address));
  } else {
    return *in_global<T>(address);
  }
}

template <class T>
void store_global(int64_t address, const T& value) {
  if constexpr (sizeof(T) == 1) {
    *in_global<T>(address) = bit_cast<uint8_t>(value);
  } else {
    *in_global<T>(address) = value;
  }
}

template <class T>
T* as_global(T* pointer) {
  return in_global<T>(reinterpret_cast<int64_t>(pointer));
}

}  // namespace serried::cuda
