// Offsets, lengths and row ids on the CPU.
#pragma once

#include "ops/offsets/row_picking.h"
#include "serried/context.h"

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
