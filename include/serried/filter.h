// Spreading a value over each row, and keeping some elements or some rows.
#pragma once

#include <cstdint>

#include <optional>

#include "serried/context.h"
#include "serried/rows.h"

namespace serried {

struct ExpandOptions {
  std::optional<std::int64_t> axis = -1;  ///< For a dense `out`. Without one, it is a single row.
  bool fill_outside = false;              ///< Otherwise what lies outside the rows is left alone.
};

/// The dtype and shape of the elements of an `out` that has the rows of `like`.
TensorSpec expand_result(const Tensor& per_row, const Input& like);

/// Fills each row of `out` with its entry of `per_row`, which has the dtype of `out` and the shape
/// of a reduction of it.
void expand(const Tensor& per_row, const Input& out, const ExpandOptions& options = {},
            const Context& context = {});

/// The sizes of a Ragged result.
struct RaggedSpec {
  TensorSpec values;  ///< May be an upper bound.
  std::int64_t rows;
};

// In these, the rows of a dense input run along its last axis, and its other axes count them.

RaggedSpec compress_result(const Input& x);

/// Keeps the elements where `mask` is true. That is bool, and has the layout and row lengths of
/// `x`, but no features. Other lengths are refused on the CPU; on a GPU the shorter row counts.
void compress(const Input& x, const Input& mask, const Ragged& out, const Context& context = {});

/// `mask_or_indices` is a bool for each row, or int32 or int64 indices. For a mask the bound is the
/// size of `x`; for indices this finds the exact size, and so waits for a GPU.
RaggedSpec take_rows_result(const Input& x, const Tensor& mask_or_indices,
                            const Context& context = {});

/// Index -1 gives an empty row. Any other outside `x` is refused on the CPU, and acts as -1 on a
/// GPU. With a mask, the chosen rows come first, and an empty one follows for each of the others.
/// Rows are cut short where `out.values` ends.
void take_rows(const Input& x, const Tensor& mask_or_indices, const Ragged& out,
               const Context& context = {});

}  // namespace serried
