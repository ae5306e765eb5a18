// An operand as numbered rows, features and places, for operators that pair several operands up.
#pragma once

#include <optional>

#include "base/message.h"
#include "base/table.h"
#include "rows/row_map.h"
#include "serried/rows.h"

namespace serried {

/// Rows and features are numbered in row-major order, whatever the strides.
struct RowSet {
  Source source{};
  const Table* table = nullptr;  ///< Of a Batch, which must outlive this.
  std::shared_ptr<const BatchTable> merged_batch{};
  Dims outer{};  ///< The shape of the axes that count rows.
  Dims features{};

  /// Takes the offsets or lengths of `model`. A Batch keeps its own, which follow from its shapes.
  void share_rows(const RowSet& model) {
    if (table == nullptr) source.rows = model.source.rows;
  }

  /// Whether every row has one stride.
  [[nodiscard]] bool has_plain_rows() const {
    return source.longest == 0 || (source.row_walks == nullptr && source.walk.axes.count == 1);
  }
};

/// Rows that run along the axes from `first` up to `end`. The axes after those are features.
RowSet dense_rows(const Tensor& x, int first, int end);

/// Only a dense operand may have another axis than -1. The tensors of a Batch must have one dtype.
RowSet rows_along(const Input& x, std::optional<int64_t> axis, const char* name);

/// The columns of a matrix as rows, or its rows.
RowSet matrix_rows(Tensor matrix, int64_t axis);

DirectedRows directed(const Rows& rows, bool reverse);
RowMemory memory_of(const RowSet& rows);

}  // namespace serried
