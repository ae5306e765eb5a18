// What makes a vector of offsets, lengths or row ids valid.
#pragma once

#include "rules/rows.h"

namespace serried {

struct IndexCheck {
  IndexArray indices;
  int64_t count;
  int64_t highest;
  bool ascending;

  [[nodiscard]] bool fails_at(int64_t i) const {
    const int64_t value = indices[i];
    return value < 0 || value > highest || (ascending && i > 0 && value < indices[i - 1]);
  }
};

}  // namespace serried
