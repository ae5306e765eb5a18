// Plans for copies whose rows are given by offsets or lengths, which only the device reads.
#pragma once

#include <memory>
#include <span>

#include "ops/copy/copy.h"
#include "serried/rows.h"

namespace serried {

/// The rows of a Ragged or a Padded, and the tensor that they lie in.
struct StoredRows {
  Rows rows;
  Tensor tensor;

  explicit StoredRows(const Ragged& x);
  explicit StoredRows(const Padded& x);
  /// Refuses the other layouts, and a bad structure.
  explicit StoredRows(const Input& x);
  /// Rows that fill their capacity.
  explicit StoredRows(const Tensor& data);

  /// The tensor's axis along a row. Those after it are features.
  [[nodiscard]] int place_axis() const { return rows.offsets.data != nullptr ? 0 : 1; }
  [[nodiscard]] Dims places() const;
  [[nodiscard]] Dims features() const;
};

/// Each row takes as much as both sides have room for. With `fills`, the rest of `to` is filled.
/// `sources` are those of a RowPicker, whose offsets `to` has.
std::shared_ptr<const CopyPlan> plan_repacking(const StoredRows& from, const StoredRows& to,
                                               bool fills, const CopyTuning& tuning,
                                               const IndexArray& sources = {});

/// Appends the inputs' rows, or else joins row i with row i. Also writes the offsets of `out`.
std::shared_ptr<const CopyPlan> plan_row_join(std::span<const Ragged> inputs, bool appends,
                                              const Ragged& out, const CopyTuning& tuning);

}  // namespace serried
