// How the key at a place of a sorted line, and the next, are found among keys that are at hand.
#pragma once

#include "scalar/scalar.h"

namespace serried {

template <class Key>
struct Neighbours {
  Key lower;
  Key upper;
};

/// Looks for a bound between them, among keys from `low` to `high`. If there is none they are
/// equal, or there is no next. `keys.span_from(bound)` gives the least and the most of `key -
/// bound`, in which the keys below the bound wrap around to come last.
template <class Keys, class Key>
Neighbours<Key> bisect(const Keys& keys, Key low, Key high, uint32_t place) {
  SERRIED_NO_UNROLL
  while (low < high) {
    const Key bound = high - (high - low) / 2;
    const uint32_t below = keys.count_below(bound);
    if (below == place + 1) {
      const auto [first, last] = keys.span_from(bound);
      return {bound + last, bound + first};
    }
    low = below > place ? low : bound;
    high = below > place ? bound - 1 : high;
  }
  return {low, low};
}

}  // namespace serried
