#include "rows/describe.h"

#include <array>
#include <cstdlib>

#include "base/checks.h"
#include "base/dims.h"
#include "rows/batch_table.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"

namespace serried {
namespace {

/// Adds the one part of a tensor whose rows run `along` some of its axes.
Part& add_part(Description& rows, const Tensor& tensor, const Dims& along, Label label) {
  Part& part = rows.parts.emplace_back(Part{{}, false, nullptr, label});
  part.source.dtype = tensor.dtype;
  part.source.data = tensor.data;
  part.source.walk = make_walk(tensor, along);
  return part;
}

/// Keeps an axis of rows, and then the axes of `tensor` from `first_feature` on.
void keep_rows_and_features(Description& rows, int64_t count, int64_t row_stride,
                            const Tensor& tensor, int first_feature) {
  rows.kept_shape = {count};
  rows.kept_strides = {row_stride};
  for (int axis = first_feature; axis < tensor.rank(); ++axis) {
    rows.kept_shape.push_back(tensor.shape[axis]);
    rows.kept_strides.push_back(tensor.strides[axis]);
  }
  rows.row_axes = {0};
  rows.feature_axes = axis_range(1, rows.kept_shape.size());
  rows.reduced_axes = {1};
}

/// Whether rows of one capacity follow each other without a gap.
bool rows_adjoin(const Description& rows, const Source& source) {
  Strides strides{};
  const MergeOperand operand{&rows.kept_strides, &strides};
  return source.walk.axes.count == 1 &&
         merge_axes(rows.kept_shape, rows.row_axes, {&operand, 1}).count == 1 &&
         (source.rows.count == 1 ||
          strides.along[0] == source.rows.capacity * source.walk.strides.along[0]);
}

/// Gives the axes sorted, and counted from the front.
Dims normalized_axes(const Dims& axes, int rank) {
  std::array<int, kMaxRank> named_at{};  // position + 1
  for (int i = 0; i < axes.size(); ++i) {
    const auto label = [](int position) { return Label("axis", position); };
    int& earlier =
        named_at[checked_row_axis(axes[i], axes.size() == 1 ? "axis" : label(i), rank, "x")];
    if (earlier != 0)
      fail<ValueError>(label(i), " is ", axes[i], ", which repeats ", label(earlier - 1));
    earlier = i + 1;
  }
  Dims sorted;
  for (int axis = 0; axis < rank; ++axis) {
    if (named_at[axis] != 0) sorted.push_back(axis);
  }
  return sorted;
}

void describe_dense(Description& rows, const Tensor& x, const std::optional<Dims>& axes) {
  check_view(x, "x");
  rows.reduced_axes = axes ? normalized_axes(*axes, x.rank()) : axis_range(0, x.rank());
  Part& part = add_part(rows, x, rows.reduced_axes, "x");
  int64_t length = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::binary_search(rows.reduced_axes, axis)) {
      length *= x.shape[axis];
    } else {
      rows.kept_shape.push_back(x.shape[axis]);
      rows.kept_strides.push_back(x.strides[axis]);
    }
  }

  // Kept axes may be taken in any order, so follow memory. Those that step more finely than a row
  // does are features, which threads and vector lanes run across.
  const auto step = [&](int64_t axis) {
    return std::abs(rows.kept_strides[static_cast<int>(axis)]);
  };
  int64_t count = 1;
  for (const int64_t axis : by_falling_stride(rows.kept_strides)) {
    const bool feature =
        step(axis) != 0 && step(axis) < std::abs(part.source.walk.strides.along[0]);
    (feature ? rows.feature_axes : rows.row_axes).push_back(axis);
    if (!feature) count *= rows.kept_shape[static_cast<int>(axis)];
  }
  part.source.rows = {count, count * length, {}, {}, length};
  part.source.longest = length;
  part.packed = rows_adjoin(rows, part.source);
}

void describe_ragged(Description& rows, const Ragged& x) {
  check_structure(x);
  Part& part = add_part(rows, x.values, {0}, "values");
  part.source.rows = rows_of(x);
  part.source.longest = x.values.shape[0];
  part.source.start_stride = part.source.walk.strides.along[0];
  part.packed = true;
  keep_rows_and_features(rows, part.source.rows.count, 0, x.values, 1);
}

void describe_padded(Description& rows, const Padded& x) {
  check_structure(x);
  Part& part = add_part(rows, x.data, {1}, "data");
  part.source.rows = rows_of(x);
  part.source.longest = x.data.shape[1];
  keep_rows_and_features(rows, x.data.shape[0], x.data.strides[0], x.data, 2);
  part.packed = part.source.longest <= kLargestPackedCapacity && rows_adjoin(rows, part.source);
}

void describe_batch(Description& rows, const BatchTable& batch) {
  for (const BatchTable::Group& group : batch.groups()) {
    Part& part =
        add_part(rows, Tensor::contiguous(nullptr, group.dtype, {}), {}, {"x", group.first_member});
    part.table = &batch.table();
    Source& source = part.source;
    source.rows = {group.count, group.values, IndexArray::of(group.offsets), {}, 0};
    source.longest = group.longest;
    source.row_data = group.row_data;
    source.row_walks = group.row_walks;
    source.result_rows = group.result_rows;
  }
  keep_rows_and_features(rows, batch.size(), 0, {}, 0);
}

}  // namespace

Dims Description::result_shape(bool keepdims) const {
  if (!keepdims) return kept_shape;
  Dims shape;
  for (int axis = 0, next = 0; axis < kept_shape.size() + reduced_axes.size(); ++axis)
    shape.push_back(std::ranges::binary_search(reduced_axes, axis) ? 1 : kept_shape[next++]);
  return shape;
}

Dims Description::along_kept_axes(const Dims& strides, bool keepdims) const {
  if (!keepdims) return strides;
  Dims kept;
  for (int axis = 0; axis < strides.size(); ++axis) {
    if (!std::ranges::binary_search(reduced_axes, axis)) kept.push_back(strides[axis]);
  }
  return kept;
}

Description describe(const Input& x, const std::optional<Dims>& axes) {
  if (axes) check_named_axes(x, *axes);
  Description rows;
  if (const auto* dense = std::get_if<Tensor>(&x)) {
    describe_dense(rows, *dense, axes);
  } else if (const auto* ragged = std::get_if<Ragged>(&x)) {
    describe_ragged(rows, *ragged);
  } else if (const auto* padded = std::get_if<Padded>(&x)) {
    describe_padded(rows, *padded);
  } else {
    describe_batch(rows, std::get<Batch>(x).table());
  }
  return rows;
}

Source bind_outputs(const Description& rows, const Part& part, std::span<const Dims> output_strides,
                    std::span<Target> targets) {
  Source source = part.source;
  const auto merge = [&](const Dims& chosen, Strides& input, Strides Target::* output) {
    std::array<MergeOperand, kMaxReducers + 1> operands{{{&rows.kept_strides, &input}}};
    for (std::size_t i = 0; i < targets.size(); ++i) {
      operands[i + 1] = {&output_strides[i], &(targets[i].*output)};
    }
    return merge_axes(rows.kept_shape, chosen, {operands.data(), targets.size() + 1});
  };
  source.row_axes = merge(rows.row_axes, source.row_strides, &Target::row_strides);
  source.feature_axes = merge(rows.feature_axes, source.feature_strides, &Target::feature_strides);
  source.features = 1;
  for (const int64_t axis : rows.feature_axes)
    source.features *= rows.kept_shape[static_cast<int>(axis)];
  return source;
}

}  // namespace serried
