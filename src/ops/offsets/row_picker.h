// Keeping whole rows.
#pragma once

#include "rows/rows.h"

namespace serried {

/// Works out which row of `rows` each row of a result is, and how long.
struct RowPicker {
  enum class Step : unsigned char {
    read_mask,  ///< ranks[i + 1] = mask[i], for a running sum
    pick,       ///< sets `picks`, `sources`, and offsets[i + 1] to the length, for a running sum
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
  /// Where each picked row lies: its start if `rows` has offsets, and else its number. That saves a
  /// second scattered read of those.
  IndexArray sources{};

  void visit(Step step, int64_t i) const {
    if (step == Step::read_mask) return ranks.set(i + 1, mask[i * mask_stride] != 0 ? 1 : 0);
    if (step == Step::cut) {
      if (offsets[i + 1] < 0 || offsets[i + 1] > capacity) offsets.set(i + 1, capacity);
      return;
    }
    int64_t own = i;
    if (mask != nullptr) {
      // Rows that are not chosen leave empty ones at the end.
      const bool chosen = ranks[i + 1] > ranks[i];
      own = chosen ? ranks[i] : ranks[count] + i - ranks[i];
      picks.set(own, chosen ? i : -1);
    }
    const Extent picked = rows.picked(picks[own]);
    offsets.set(own + 1, picked.length);
    sources.set(own,
                rows.offsets.data != nullptr || picked.length == 0 ? picked.start : picks[own]);
  }
};

}  // namespace serried
