// The operators that give a Ragged or a Padded new rows, as the bindings need them. Errors from
// here do not name an operator yet.
#pragma once

#include "rows/row_set.h"
#include "serried/filter.h"
#include "serried/join.h"
#include "serried/repack.h"

namespace serried::ops {

/// What a Ragged or Padded output must look like.
struct RowsSpec {
  Dims shape;            ///< Of its values or data.
  std::int64_t indices;  ///< The number of its offsets or lengths.
};

/// Checks a result whose size only the device knows, so `out` may be longer than its upper bound.
void check_bounded_output(const Ragged& out, RowsSpec spec, Device device);

/// Gives a Ragged result that all of the rows would fit in.
RaggedSpec ragged_bound(const RowSet& rows);

RowsSpec padded_spec(const Ragged& x, std::int64_t capacity);
RowsSpec ragged_spec(const Padded& x);
RowsSpec ragged_spec(const Batch& x);
RowsSpec joined_spec(std::span<const Ragged> xs, std::int64_t axis);

/// Throws during a graph's capture, where reading the rows' lengths cannot wait for the GPU.
void refuse_capture(const Context& context);

void to_padded(const Ragged& x, const Padded& out, const PadOptions& options,
               const Context& context);
void to_ragged(const Padded& x, const Ragged& out, const Context& context);
void to_ragged(const Batch& x, const Ragged& out, const Context& context);

// These bring a Ragged or a Padded into the places of another. Rows of unequal lengths are refused
// on the CPU. On a GPU the shorter counts, and with `fills` zeros follow it. `out_name` is a
// plural.
TensorSpec aligned_spec(const Input& x, const Input& like);
void align(const Input& x, const char* name, const Input& out, const char* out_name, bool fills,
           const Context& context);

void join_rows(std::span<const Ragged> xs, std::int64_t axis, const Ragged& out,
               const Context& context);

}  // namespace serried::ops
