// Offsets, lengths and row ids on a GPU.
#pragma once

#include "base/table.h"
#include "ops/offsets/row_picking.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::cuda {

/// The first position at which the check fails, or -1. Waits for the GPU.
int64_t find_bad_index(const IndexCheck& check, const Context& context);

/// The limits of `lengths` may be the entries of `offsets` after its first.
void offsets_from_lengths(const Counts& lengths, const IndexArray& offsets, const Context& context);
/// Likewise where the rows' offsets may lie in a Batch's table.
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
