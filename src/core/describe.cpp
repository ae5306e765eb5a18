#include "core/describe.h"

#include <array>

#include "core/checks.h"
#include "core/merge_axes.h"

namespace serried {

IndexArray index_array(const Tensor& vector) {
  return {vector.data, vector.strides[0] * info(vector.dtype).bytes, vector.dtype == DType::int64};
}

void check_structure(const Ragged& x) {
  check_view(x.values, "values");
  if (x.values.rank() == 0) fail<ValueError>("values has shape (), but needs an axis for the rows");
  check_index_vector(x.offsets, "offsets");
  if (x.offsets.shape[0] == 0) fail<ValueError>("offsets is empty, but needs rows + 1 entries");
}

Description describe(const Ragged& x) {
  const Tensor& values = x.values;
  Description rows{};
  Source& source = rows.source;
  source.rows = {x.offsets.shape[0] - 1, values.shape[0], index_array(x.offsets), {}, 0};
  source.longest = values.shape[0];
  source.dtype = values.dtype;
  source.data = values.data;
  source.walk = make_walk(values, {0});
  source.start_stride = source.walk.strides.along[0];
  rows.packed = true;
  rows.kept_shape = values.shape;
  rows.kept_shape[0] = source.rows.count;
  rows.kept_strides = values.strides;
  rows.kept_strides[0] = 0;
  rows.row_axes = {0};
  rows.feature_axes = axis_range(1, values.rank());
  return rows;
}

Source bind_outputs(const Description& rows, std::span<const Dims> output_strides,
                    std::span<Target> targets) {
  Source source = rows.source;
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
