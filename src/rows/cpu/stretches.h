// Walks places of the line of all values as runs of memory.
#pragma once

#include "base/table.h"
#include "rows/row_map.h"

namespace serried::cpu {

/// Calls `visit(stretch, count, index in the row)` for `count` elements of one row, from `index`
/// on.
template <class Visit>
void for_each_stretch(const DirectedRows& rows, const RowMemory& memory, int64_t row, Extent extent,
                      int64_t index, int64_t count, int64_t feature, Visit visit) {
  const int64_t each = memory.packed || memory.is_straight(rows, row) ? count : 1;
  for (const int64_t end = index + count; index < end; index += each)
    visit(memory.from_index(rows, row, extent, index, feature), each, index);
}

}  // namespace serried::cpu
