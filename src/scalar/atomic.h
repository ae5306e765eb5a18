// Changes to an element that other threads may change at the same time. None orders other memory.
#pragma once

#include "scalar/scalar.h"

namespace serried {

/// Replaces the element with `change(element)`, and gives the one before.
template <class T, class Change>
T change_atomically(T* at, Change change) {
#ifdef __CUDACC_RTC__
  // A GPU swaps two bytes at the least.
  using Word =
      Either<sizeof(T) == 8, unsigned long long, Either<sizeof(T) == 4, uint32_t, uint16_t>>;
  struct Elements {
    T at[sizeof(Word) / sizeof(T)];
  };
  const auto address = reinterpret_cast<uint64_t>(at);
  auto* word = reinterpret_cast<Word*>(address & ~(sizeof(Word) - 1));
  const auto own = static_cast<int>(address % sizeof(Word) / sizeof(T));
  for (Word seen = *static_cast<volatile Word*>(word);;) {
    auto elements = bit_cast<Elements>(seen);
    const T old = elements.at[own];
    elements.at[own] = change(old);
    const Word expected = seen;
    seen = atomicCAS(word, expected, bit_cast<Word>(elements));
    if (seen == expected) return old;
  }
#else
  T old;
  __atomic_load(at, &old, __ATOMIC_RELAXED);
  for (;;) {
    T changed = change(old);
    if (__atomic_compare_exchange(at, &old, &changed, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
      return old;
  }
#endif
}

/// For a float or an integer, which wraps.
template <class T>
T fetch_add(T* at, T value) {
#ifdef __CUDACC_RTC__
  if constexpr (kIsFloat<T>) {
    // The instruction for float32 flushes subnormals, which beside a larger value changes nothing.
    if (kSame<T, double> || magnitude(value) >= 0x1p-100F) return atomicAdd(at, value);
  } else if constexpr (sizeof(T) >= 4) {
    using Word = Either<sizeof(T) == 8, unsigned long long, uint32_t>;
    return static_cast<T>(atomicAdd(reinterpret_cast<Word*>(at), static_cast<Word>(value)));
  }
#else
  if constexpr (!kIsFloat<T>) return __atomic_fetch_add(at, value, __ATOMIC_RELAXED);
#endif
  return change_atomically(at, [=](T old) { return static_cast<T>(old + value); });
}

}  // namespace serried
