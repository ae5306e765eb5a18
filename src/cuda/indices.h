// Offsets, lengths and row ids on a GPU.
#pragma once

#include "cuda/compiler.h"
#include "rules/indices.h"
#include "serried/context.h"

namespace serried::cuda {

/// The first position at which the check fails, or -1. Waits for the GPU.
int64_t find_bad_index(const IndexCheck& check, const Context& context);

/// `lengths` may be the entries of `offsets` after its first.
void offsets_from_lengths(const IndexArray& lengths, int64_t count, const IndexArray& offsets,
                          const Context& context);
void offsets_from_row_ids(const IndexArray& ids, int64_t count, const IndexArray& offsets,
                          int64_t rows, const Context& context);
/// No length is more than `most`.
void row_lengths(const Rows& rows, int64_t most, const IndexArray& lengths, const Context& context);
void row_ids(const Rows& rows, const IndexArray& ids, const Context& context);

Program index_program();

}  // namespace serried::cuda
