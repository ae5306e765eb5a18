#include "ops/scan/problem.h"

#include "base/merge_axes.h"

namespace serried {

DirectedRows directed(const Rows& rows, bool reverse) {
  return {rows, rows.count, make_divisor(rows.capacity), reverse};
}

RowMemory memory_of(const RowSet& rows) {
  const Source& source = rows.source;
  const bool ragged = source.rows.offsets.data != nullptr && source.row_data == nullptr;
  const bool adjoining =
      source.rows.offsets.data == nullptr && source.rows.lengths.data == nullptr &&
      source.walk.axes.count == 1 && source.row_axes.count == 1 &&
      (source.rows.count == 1 ||
       source.row_strides.along[0] == source.rows.capacity * source.walk.strides.along[0]);
  return {source, info(source.dtype).bytes, ragged || adjoining};
}

}  // namespace serried
