#include "rows/layouts.h"

#include "base/checks.h"
#include "rows/batch_table.h"

namespace serried {
namespace {

bool are_same(const IndexArray& a, const IndexArray& b) {
  return a.data == b.data && a.byte_stride == b.byte_stride && a.wide == b.wide;
}

/// Negative where unchecked offsets fall, so that equal lengths always mean a constant distance.
int64_t signed_length(const Rows& rows, int64_t row) {
  return rows.offsets.data != nullptr ? rows.start(row + 1) - rows.start(row)
                                      : rows.extent(row).length;
}

}  // namespace

IndexArray index_array(const Tensor& vector) {
  return {vector.data, vector.strides[0] * info(vector.dtype).bytes, vector.dtype == DType::int64};
}

Rows rows_of(const Ragged& x) {
  return {x.offsets.shape[0] - 1, x.values.shape[0], index_array(x.offsets), {}, 0};
}

Rows rows_of(const Padded& x) {
  const Dims& shape = x.data.shape;
  return {shape[0], shape[0] * shape[1], {}, index_array(x.lengths), shape[1]};
}

void check_packed_values(const Tensor& values) {
  check_view(values, "values");
  if (values.rank() == 0) fail<ValueError>("values has shape (), but needs an axis for the rows");
}

void check_structure(const Ragged& x) {
  check_packed_values(x.values);
  check_index_vector(x.offsets, "offsets");
  if (x.offsets.shape[0] == 0) fail<ValueError>("offsets is empty, but needs rows + 1 entries");
}

void check_structure(const Padded& x) {
  check_view(x.data, "data");
  if (x.data.rank() < 2) {
    fail<ValueError>("data has shape ", x.data.shape,
                     ", but needs axes for the rows and their capacity");
  }
  check_index_vector(x.lengths, "lengths");
  if (x.lengths.shape[0] != x.data.shape[0]) {
    fail<ValueError>("lengths has ", x.lengths.shape[0], " entries, but data has ", x.data.shape[0],
                     " rows");
  }
}

void check_device(const Input& x, Device device, const char* name) {
  for_each_part(x, name,
                [&](const Tensor& part, Label label) { check_device(part.device, label, device); });
  if (const auto* batch = std::get_if<Batch>(&x)) check_device(batch->table(), name, device);
}

void check_device(const BatchTable& batch, Label label, Device device) {
  if (!batch.groups().empty()) check_device(batch.device(), label, device);
}

void check_disjoint(const Tensor& out, Label label, const BatchTable& batch, const char* name) {
  const int64_t member = batch.find_overlap(out);
  if (member >= 0) fail<ValueError>(label, " overlaps ", Label(name, member));
}

void check_apart_from(const Tensor& out, Label label, const Input& x, const char* name) {
  for_each_part(x, name, [&](const Tensor& part, Label part_label) {
    check_disjoint(out, label, part, part_label);
  });
  if (const auto* batch = std::get_if<Batch>(&x)) check_disjoint(out, label, batch->table(), name);
}

void check_apart_from(const Ragged& out, const Input& x, const char* name) {
  check_apart_from(out.values, "out", x, name);
  check_apart_from(out.offsets, "out.offsets", x, name);
}

bool are_same_rows(const Rows& a, const Rows& b) {
  return a.count == b.count && a.values == b.values && are_same(a.offsets, b.offsets) &&
         are_same(a.lengths, b.lengths);
}

void check_equal_lengths(const Rows& rows, Label label, const Rows& model, Label model_label) {
  if (are_same_rows(rows, model)) return;
  for (int64_t row = 0; row < rows.count; ++row) {
    if (signed_length(rows, row) != signed_length(model, row)) {
      fail<ValueError>("row ", row, " of ", label, " has length ", signed_length(rows, row),
                       ", but that of ", model_label, " has ", signed_length(model, row));
    }
  }
}

}  // namespace serried
