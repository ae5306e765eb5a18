// The back ends' entries for offsets, lengths and row ids, and the steps that both take to pick the
// rows of take_rows.
#pragma once

#include <functional>

#include "base/carver.h"
#include "base/table.h"
#include "ops/offsets/row_picker.h"
#include "rows/indices.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried {

/// Called while the picks and offsets exist.
using PickedRows = std::function<void(const RowPicker&)>;

/// Gives the picker the arrays that it lacks.
inline void carve_picker(RowPicker& picker, bool needs_offsets, Carver& carver) {
  const auto take = [&] { return IndexArray::of(carver.take<int64_t>(picker.count + 1)); };
  if (needs_offsets) picker.offsets = take();
  picker.sources = take();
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

namespace serried::cpu {

/// The first position at which the check fails, or -1.
int64_t find_bad_index(const IndexCheck& check);

/// The limits of `lengths` may be the entries of `offsets` after its first.
void offsets_from_lengths(const Counts& lengths, const IndexArray& offsets, const Context& context);
void offsets_from_row_ids(const IndexArray& ids, int64_t count, const IndexArray& offsets,
                          int64_t rows, const Context& context);
void row_lengths(const Counts& counts, const IndexArray& lengths, const Context& context);
void pick_rows(RowPicker picker, const Context& context, const PickedRows& use);
void row_ids(const Rows& rows, const IndexArray& ids, bool fills_outside, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

/// The first position at which the check fails, or -1. Waits for the GPU.
int64_t find_bad_index(const IndexCheck& check, const Context& context);

/// The limits of `lengths` may be the entries of `offsets` after its first.
void offsets_from_lengths(const Counts& lengths, const IndexArray& offsets, const Context& context);
/// As offsets_from_lengths(), where the rows' offsets may lie in a Batch's table.
void offsets_from_counts(Counts counts, const Table* table, const IndexArray& offsets,
                         const Context& context);
std::size_t offsets_scratch_bytes(int64_t rows);
void offsets_from_row_ids(const IndexArray& ids, int64_t count, const IndexArray& offsets,
                          int64_t rows, const Context& context);
void row_lengths(const Counts& counts, const IndexArray& lengths, const Context& context);
/// `table` holds the picker's rows, if they are a Batch's.
void pick_rows(RowPicker picker, const Table* table, const Context& context, const PickedRows& use);
void row_ids(const Rows& rows, const IndexArray& ids, const Context& context);

Program index_program();

}  // namespace serried::cuda
