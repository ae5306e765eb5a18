// The steps that lead from a mask or indices to the rows of take_rows, on either back end.
#pragma once

#include <functional>

#include "base/carver.h"
#include "ops/offsets/row_picker.h"
#include "rows/indices.h"

namespace serried {

/// Called while the picks and offsets exist.
using PickedRows = std::function<void(const RowPicker&)>;

/// Gives the picker the arrays that it lacks.
inline void carve_picker(RowPicker& picker, bool needs_offsets, Carver& carver) {
  const auto take = [&] { return IndexArray::of(carver.take<int64_t>(picker.count + 1)); };
  if (needs_offsets) picker.offsets = take();
  if (picker.mask == nullptr) return;
  picker.ranks = take();
  picker.picks = take();
}

/// `visit(step)` takes a step for each row, and `add_up(counts, sums)` is offsets_from_lengths().
template <class Visit, class AddUp>
void run_picker(const RowPicker& picker, Visit visit, AddUp add_up) {
  if (picker.mask != nullptr) {
    visit(RowPicker::Step::read_mask);
    add_up(Counts::after_first(picker.ranks, picker.count), picker.ranks);
  }
  visit(RowPicker::Step::pick);
  add_up(Counts::after_first(picker.offsets, picker.count), picker.offsets);
  visit(RowPicker::Step::cut);
}

}  // namespace serried
