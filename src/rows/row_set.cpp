#include "rows/row_set.h"

#include "base/checks.h"
#include "base/dims.h"
#include "rows/batch_table.h"
#include "rows/describe.h"
#include "rows/operand_checks.h"

namespace serried {
namespace {

/// A Batch with strided and contiguous tensors, described as one group.
std::shared_ptr<const BatchTable> merged(const BatchTable& batch, const char* name) {
  for (const BatchTable::Group& group : batch.groups()) {
    if (group.dtype != batch.groups()[0].dtype) {
      fail<TypeError>(Label(name, group.first_member), " has dtype ", group.dtype, ", but ",
                      Label(name, 0), " has ", batch.groups()[0].dtype, "; cast them to one first");
    }
  }
  return batch.memo().get<BatchTable>(Memo::Topic::one_group, {}, [&] {
    auto table = std::make_shared<BatchTable>(name, batch.size());
    for (int64_t i = 0; i < batch.size(); ++i) table->add(batch.member(i), true);
    table->seal();
    return table;
  });
}

}  // namespace

RowSet dense_rows(const Tensor& x, int first, int end) {
  RowSet rows;
  const std::span shape(x.shape);
  rows.outer.assign(shape.first(first));
  rows.features.assign(shape.subspan(end));
  const int64_t length = product(Dims(shape.subspan(first, end - first)));
  const Walk to_row = make_walk(x, axis_range(0, first));
  const Walk to_feature = make_walk(x, axis_range(end, x.rank()));

  Source& source = rows.source;
  source.rows = {product(rows.outer), product(rows.outer) * length, {}, {}, length};
  source.longest = length;
  source.features = product(rows.features);
  source.dtype = x.dtype;
  source.data = x.data;
  source.row_axes = to_row.axes;
  source.row_strides = to_row.strides;
  source.feature_axes = to_feature.axes;
  source.feature_strides = to_feature.strides;
  source.walk = make_walk(x, axis_range(first, end));
  return rows;
}

RowSet matrix_rows(Tensor matrix, int64_t axis) {
  if (checked_axis(axis, "axis", 2, "x") == 0) {
    std::swap(matrix.shape[0], matrix.shape[1]);
    std::swap(matrix.strides[0], matrix.strides[1]);
  }
  return dense_rows(matrix, 1, 2);
}

RowSet rows_along(const Input& x, std::optional<int64_t> axis, const char* name) {
  if (const auto* dense = std::get_if<Tensor>(&x)) {
    check_view(*dense, name);
    if (!axis) return dense_rows(*dense, 0, dense->rank());
    const int along = checked_row_axis(*axis, "axis", dense->rank(), name);
    return dense_rows(*dense, along, std::min(along + 1, dense->rank()));
  }
  check_axis_is_dense(x, axis);

  RowSet rows;
  const auto* batch = std::get_if<Batch>(&x);
  if (batch != nullptr && batch->table().groups().size() > 1)
    rows.merged_batch = merged(batch->table(), name);
  const Description described =
      describe(rows.merged_batch ? Batch(rows.merged_batch) : x, std::nullopt);
  if (described.parts.empty())
    return dense_rows(Tensor::contiguous(nullptr, DType::float64, {0, 0}), 1, 2);
  rows.source = bind_outputs(described, described.parts[0], {}, {});
  rows.table = described.parts[0].table;
  rows.outer = {described.kept_shape[0]};
  rows.features.assign(std::span(described.kept_shape).subspan(1));
  return rows;
}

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
