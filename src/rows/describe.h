// From a layout to the one description of rows that the back ends work on.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/message.h"
#include "base/table.h"
#include "rows/result.h"
#include "serried/rows.h"

namespace serried {

/// How many reducers may share a pass. Their Targets must fit in a kernel's arguments.
constexpr int kMaxReducers = 16;

/// Past this capacity, reading a Padded's unused places costs more than reading row by row.
constexpr int64_t kLargestPackedCapacity = 128;

/// Rows that one kernel can read.
struct Part {
  Source source;  ///< Complete but for the kept axes, which depend on the outputs too.
  bool packed;
  const Table* table;
  Label label;  ///< Of its first tensor.
};

/// An input seen as rows. Its kept axes, which have a result each, are split into those that count
/// rows and those that count features.
struct Description {
  std::vector<Part> parts;  ///< One, except for a Batch.
  Dims kept_shape;
  Dims kept_strides;
  Dims row_axes;  ///< Positions in kept_shape, outermost first.
  Dims feature_axes;
  Dims reduced_axes;  ///< The input's axes that run along a row, which keepdims puts back.

  [[nodiscard]] Dims result_shape(bool keepdims) const;
  /// From the strides of such a result.
  [[nodiscard]] Dims along_kept_axes(const Dims& strides, bool keepdims) const;
};

/// Checks the input's structure. `axes` are those that a dense input's rows run along.
Description describe(const Input& x, const std::optional<Dims>& axes);

/// The part's source, and each target's strides, for outputs of the kept shape with
/// `output_strides`.
Source bind_outputs(const Description& rows, const Part& part, std::span<const Dims> output_strides,
                    std::span<Target> targets);

}  // namespace serried
