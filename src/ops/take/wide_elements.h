// Moves several adjacent elements as one.
#pragma once

#include "ops/take/rules.h"

namespace serried {

/// The widest load or store that suits some addresses and distances, given all their bits.
constexpr int widest_unit(int64_t bits) {
  bits |= sizeof(PlaceJob::inside);
  return static_cast<int>(bits & -bits);
}

/// Joins adjacent features into the widest elements that their addresses allow.
void widen_elements(PlaceJob& job);

}  // namespace serried
