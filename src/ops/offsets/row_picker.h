// Keeping whole rows.
#pragma once

#include "rows/rows.h"

namespace serried {

/// Works out which row of `rows` each row of a result is, and how long.
struct RowPicker {
  enum class Step : unsigned char {
    read_mask,  ///< ranks[i + 1] = mask[i], for a running sum
    pick,       ///< sets `picks`, and offsets[i + 1] to the length, for a running sum
    cut,        ///< keeps the offsets within `capacity`
  };

  Rows rows;
  int64_t count;        ///< How many rows the result has.
  const uint8_t* mask;  ///< Null if there are indices.
  int64_t mask_stride;
  IndexArray ranks;  ///< How many rows before each are chosen.
  IndexArray picks;  ///< The indices themselves, if there are any.
  IndexArray offsets;
  int64_t capacity;

  void visit(Step step, int64_t i) const {
    if (step == Step::read_mask) return ranks.set(i + 1, mask[i * mask_stride] != 0 ? 1 : 0);
    if (step == Step::cut) return offsets.set(i + 1, lesser<uint64_t>(offsets[i + 1], capacity));
    int64_t own = i;
    if (mask != nullptr) {
      // Rows that are not chosen leave empty ones at the end.
      const bool chosen = ranks[i + 1] > ranks[i];
      own = chosen ? ranks[i] : ranks[count] + i - ranks[i];
      picks.set(own, chosen ? i : -1);
    }
    offsets.set(own + 1, rows.picked(picks[own]).length);
  }
};

}  // namespace serried
