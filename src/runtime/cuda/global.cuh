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
// one from a table. Loads and stores may then pass those to shared memory. NVRTC heeds that only
// for pointers that are derived from the one it was told of, and forcing it slows some kernels.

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

// The compiler forgets the above of an address that has been through shared memory. These two spell
// the instruction out. Telling it by __cvta_global_to_generic() instead can hang NVRTC 13.0.

template <class T>
using SmallBits = Either<sizeof(T) == 1, uint8_t, Either<sizeof(T) == 2, uint16_t, uint32_t>>;

template <class T>
T load_element(int64_t address) {
  if constexpr (sizeof(T) > 8) {
    return load_global<T>(address);
  } else if constexpr (sizeof(T) == 8) {
    uint64_t bits = 0;  // NOLINT(misc-const-correctness): an output below
    asm volatile("ld.global.b64 %0, [%1];" : "=l"(bits) : "l"(address));
    return bit_cast<T>(bits);
  } else {
    uint32_t bits = 0;  // NOLINT(misc-const-correctness): an output below
    asm volatile("ld.global.u%2 %0, [%1];" : "=r"(bits) : "l"(address), "n"(8 * sizeof(T)));
    return bit_cast<T>(static_cast<SmallBits<T>>(bits));
  }
}

template <class T>
void store_element(int64_t address, T value) {
  if constexpr (sizeof(T) > 8) {
    store_global(address, value);
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("st.global.b64 [%0], %1;" ::"l"(address), "l"(bit_cast<uint64_t>(value)));
  } else {
    const uint32_t bits = bit_cast<SmallBits<T>>(value);
    asm volatile("st.global.u%2 [%0], %1;" ::"l"(address), "r"(bits), "n"(8 * sizeof(T)));
  }
}

template <class T>
T* as_global(T* pointer) {
  return in_global<T>(reinterpret_cast<int64_t>(pointer));
}

}  // namespace serried::cuda
