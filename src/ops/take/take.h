// Take, put, index_select and flat indices, as the bindings need them. Errors from here do not name
// an operator yet.
#pragma once

#include "ops/take/indexed_rows.h"
#include "rows/row_set.h"
#include "serried/take.h"

namespace serried::ops {

inline IndexedRows rows_to_take(const Input& x, const Input& indices, const TakeOptions& options) {
  return {indices, x, "x", options.axis, options.one_each};
}

void take(IndexedRows& indexed, const Input& x, const Input& out, const TakeOptions& options,
          const Context& context);
void put(const Input& values, const Input& indices, const Input& out, const TakeOptions& options,
         const Context& context);
/// Refuses ids on the host that are neither -1 nor below `size`.
void check_ids(const Tensor& ids, std::int64_t size, const Context& context);
Dims index_select_shape(const Tensor& x, const Tensor& ids, std::int64_t axis);
void index_select(const Tensor& x, const Tensor& ids, const Tensor& out, std::int64_t axis,
                  const Context& context);
/// An index_select along `rows` that checks nothing: ids out of range act as -1.
void copy_slices(const RowSet& rows, const Tensor& ids, const Tensor& out, const Context& context);
void flat_indices(const Input& indices, const Input& like, const Input& out,
                  const FlatIndicesOptions& options, const Context& context);

}  // namespace serried::ops
