// Integers that compare as the values they stand for.
#pragma once

#include "scalar/scalar.h"

namespace serried {

template <class T>
using OrderKey = Either<kSame<T, float>, int32_t, Either<kSame<T, double>, int64_t, T>>;

/// Negative floats count away from zero; this makes them count up. It is its own inverse.
template <class Key>
Key mirror_negatives(Key bits) {
  return bits ^ ((bits >> (8 * sizeof(Key) - 1)) & kHighest<Key>);
}

/// Ranks -0.0 below +0.0, and every NaN above +inf or below -inf.
template <bool kNanHighest, class T>
OrderKey<T> order_key(T x) {
  using Key = OrderKey<T>;
  if constexpr (kIsFloat<T>) {
    const Key key = mirror_negatives(bit_cast<Key>(x));
    return is_nan(x) ? (kNanHighest ? kHighest<Key> : kLowest<Key>) : key;
  } else {
    return x;
  }
}

template <class T>
T from_order_key(OrderKey<T> key) {
  if constexpr (kIsFloat<T>) {
    return bit_cast<T>(mirror_negatives(key));
  } else {
    return key;
  }
}

}  // namespace serried
