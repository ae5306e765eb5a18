// Expand is a copy from a view of `per_row` that stands still along each row. Packed rows, which
// are often tiny, have loops of their own.
#include "ops/expand/expand.h"
#include "base/checks.h"
#include "base/dims.h"
#include "ops/copy/cast.h"
#include "ops/copy/copy.h"
#include "ops/copy/row_copies.h"
#include "ops/take/places.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"
#include "serried/filter.h"

namespace serried {
namespace {

/// With a new axis of `size`, along which it repeats.
Tensor repeated(const Tensor& x, int new_axis, int64_t size) {
  Tensor wider{x.data, x.dtype, x.device, {}, {}};
  for (int axis = 0; axis <= x.rank(); ++axis) {
    const int own = axis < new_axis ? axis : axis - 1;
    wider.shape.push_back(axis == new_axis ? size : x.shape[own]);
    wider.strides.push_back(axis == new_axis ? 0 : x.strides[own]);
  }
  return wider;
}

/// The element that lies `offset` past the first, at every place of `shape`.
Tensor broadcast(const Tensor& x, int64_t offset, const Dims& shape) {
  Tensor one{
      static_cast<char*>(x.data) + offset * info(x.dtype).bytes, x.dtype, x.device, shape, {}};
  for (int axis = 0; axis < shape.size(); ++axis) one.strides.push_back(0);
  return one;
}

void check_entries(const Tensor& per_row, const Dims& expected) {
  if (per_row.shape != expected)
    fail<ValueError>("per_row has shape ", per_row.shape, ", but the rows need ", expected);
}

void expand_into(const Tensor& per_row, const Tensor& out, const ExpandOptions& options,
                 const Context& context) {
  if (options.axis) checked_row_axis(*options.axis, "axis", out.rank(), "like");
  if (!options.axis || out.rank() == 0) {
    if (per_row.size() != 1) check_entries(per_row, {});
    return ops::cast(broadcast(per_row, 0, out.shape), out, {}, context);
  }
  const int axis = checked_axis(*options.axis, "axis", out.rank(), "like");
  Tensor source;
  if (per_row.rank() == out.rank() && per_row.shape[axis] == 1) {
    source = per_row;
    source.shape[axis] = out.shape[axis];
    source.strides[axis] = 0;
  } else if (per_row.rank() + 1 == out.rank()) {
    source = repeated(per_row, axis, out.shape[axis]);
  }
  if (source.shape != out.shape) {
    fail<ValueError>("per_row has shape ", per_row.shape,
                     ", but needs one entry for each row along axis ", axis, " of ", out.shape);
  }
  ops::cast(source, out, {}, context);
}

void expand_by_copy(const Tensor& per_row, const StoredRows& to, bool fills,
                    const Context& context) {
  const StoredRows from(repeated(per_row, 1, to.tensor.shape[to.place_axis()]));
  ops::run_copy({*plan_repacking(from, to, fills, ops::copy_tuning(context.device)), {}}, context);
}

void expand_into(const Tensor& per_row, const Padded& out, const ExpandOptions& options,
                 const Context& context) {
  const StoredRows to(out);
  check_entries(per_row, followed_by({to.rows.count}, to.features()));
  expand_by_copy(per_row, to, options.fill_outside, context);
}

void expand_into(const Tensor& per_row, const Ragged& out, const ExpandOptions& options,
                 const Context& context) {
  const StoredRows to(out);
  check_entries(per_row, followed_by({to.rows.count}, to.features()));
  if (out.values.size() == 0) return;
  if (!out.values.is_contiguous() || !dense_rows(per_row, 1, 1).source.has_adjacent_features())
    return expand_by_copy(per_row, to, options.fill_outside, context);
  if (options.fill_outside) ops::fill_rows(rows_along(out, -1, "out"), std::nullopt, 0, context);
  const int64_t bytes = info(per_row.dtype).bytes;
  const Expansion expansion{to.rows, address_of(per_row.data), per_row.strides[0] * bytes,
                            product(to.features()) * bytes, address_of(out.values.data)};
  context.device.is_cuda() ? cuda::expand(expansion, context) : cpu::expand(expansion, context);
}

void expand_into(const Tensor& per_row, const Batch& out, const ExpandOptions& /*options*/,
                 const Context& context) {
  const BatchTable& table = out.table();
  check_entries(per_row, {table.size()});
  BatchTable sources("per_row", table.size());
  for (int64_t i = 0; i < table.size(); ++i)
    sources.add(broadcast(per_row, i * per_row.strides[0], Dims(table.shape(i))));
  sources.seal();
  ops::cast(sources, Destinations(table), {}, context);
}

}  // namespace

TensorSpec expand_result(const Tensor& per_row, const Input& like) {
  const Dims shape = shape_of(like);
  if (indices_of(like) == nullptr || per_row.rank() == 0) return {per_row.dtype, shape};
  const std::size_t places = std::holds_alternative<Ragged>(like) ? 1 : 2;
  return {per_row.dtype, followed_by(Dims(std::span(shape).first(places)),
                                     Dims(std::span(per_row.shape).subspan(1)))};
}

void expand(const Tensor& per_row, const Input& out, const ExpandOptions& options,
            const Context& context) {
  as_operator("expand", [&] {
    check_view(per_row, "per_row");
    check_device(per_row.device, "per_row", context.device);
    check_shape(out, "out", shape_of(out));
    check_device(out, context.device, "like");
    check_axis_is_dense(out, options.axis);
    check_dtype(out, "out", per_row.dtype);
    check_output(out, "out", context.device, {{per_row, "per_row"}});
    if (const Tensor* indices = indices_of(out))
      check_disjoint(elements_of(out), "out", *indices, "the rows of like");
    std::visit([&](const auto& layout) { expand_into(per_row, layout, options, context); }, out);
  });
}

}  // namespace serried
