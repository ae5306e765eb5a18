#include "ops/dot/dot.h"

#include "base/checks.h"
#include "base/dims.h"
#include "ops/copy/cast.h"
#include "ops/copy/repack.h"
#include "ops/copy/row_copies.h"
#include "ops/dot/mapping.h"
#include "ops/take/places.h"
#include "ops/take/take.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"
#include "runtime/temporary.h"

namespace serried {
namespace ops {
namespace {

TensorSpec dot_spec(const Tensor& elements, Label label, const Dims& places, const Dims& features,
                    int64_t rows, const Tensor& per_row) {
  check_view(per_row, "per_row");
  if (features.size() == 0)
    fail<ValueError>("x has no features, but a dot product runs along their last axis");
  check_factor(per_row.dtype, "per_row", elements.dtype, label);
  if (const Dims expected = followed_by({rows}, features); per_row.shape != expected)
    fail<ValueError>("per_row has shape ", per_row.shape, ", but the rows need ", expected);
  if (const int64_t width = features[features.size() - 1]; width > kWidestDot)
    fail<ValueError>("the last axis has size ", width, ", but the limit is ", kWidestDot);
  return {per_row.dtype, followed_by(places, Dims(std::span(features).first(features.size() - 1)))};
}

TensorSpec dot_spec(const CheckedLookup& x, const Tensor& per_row) {
  return dot_spec(x.given().table, "table", {x.rows().values}, x.features(), x.rows().count,
                  per_row);
}

TensorSpec dot_spec(const StoredRows& x, const Tensor& per_row) {
  return dot_spec(x.tensor, "x", x.places(), x.features(), x.rows.count, per_row);
}

void set_features(LinkMapping& mapping, const Dims& features) {
  const int last = std::max(features.size() - 1, 0);
  mapping.heads = product(Dims(std::span(features).first(last)));
  mapping.width = features.size() > 0 ? features[last] : 1;
}

void run(const LinkMapping& mapping, const Context& context) {
  if (mapping.rows.values == 0 || mapping.heads == 0 || (!mapping.adds() && mapping.width == 0))
    return;
  (context.device.is_cuda() ? cuda::map_links : cpu::map_links)(mapping, context);
}

void zero_outside(const Input& out, const Context& context) {
  fill_rows(rows_along(out, -1, "out"), std::nullopt, 0, context);
}

/// `near` is null for a copy.
void map_lookup(const CheckedLookup& x, const Tensor* near, const Tensor& out,
                const Context& context) {
  LinkMapping mapping{};
  mapping.rows = x.rows();
  mapping.linking = x.linking(true);
  mapping.far = entries_of(x.given().table, 1, true);
  mapping.out = entries_of(out, 1, near == nullptr);
  if (near != nullptr) {
    mapping.near = entries_of(*near, 1, true);
    if (mapping.linking.formula == Formula::entry) mapping.linking.formula = Formula::product;
  }
  set_features(mapping, x.features());
  run(mapping, context);
}

void check_lookup_output(const CheckedLookup& x, const Tensor& out, const TensorSpec& spec,
                         Device device) {
  x.check_device(device);
  check_output(out, "out", spec, device);
  x.check_apart_from(out, "out");
}

void dot(const CheckedLookup& x, const Tensor& per_row, const Tensor& out, bool fills,
         const Context& context) {
  check_lookup_output(x, out, dot_spec(x, per_row), context.device);
  check_device(per_row.device, "per_row", context.device);
  check_disjoint(out, "out", per_row, "per_row");
  if (fills) zero_outside(Ragged{out, x.given().links.ids.offsets}, context);
  map_lookup(x, &per_row, out, context);
}

void dot(const Input& x, const Tensor& per_row, const Tensor& out, bool fills,
         const Context& context) {
  const StoredRows rows(x);
  check_output(out, "out", dot_spec(rows, per_row), context.device);
  check_device(x, context.device);
  check_device(per_row.device, "per_row", context.device);
  check_apart_from(out, "out", x);
  check_disjoint(out, "out", per_row, "per_row");
  Input written = x;
  elements_of(written) = out;
  if (fills_outside(written, fills)) zero_outside(written, context);

  const int first_feature = rows.place_axis() + 1;
  const auto row_step = [&](const Tensor& data) {
    return rows.place_axis() == 0 ? 0 : data.strides[0] - rows.rows.capacity * data.strides[1];
  };
  LinkMapping mapping{};
  mapping.rows = rows.rows;
  mapping.linking.formula = Formula::product;
  mapping.far = entries_of(rows.tensor, first_feature, true);
  mapping.near = entries_of(per_row, 1, true);
  mapping.out = entries_of(out, first_feature, false);
  mapping.far_row_step = row_step(rows.tensor);
  mapping.out_row_step = row_step(out);
  set_features(mapping, rows.features());
  run(mapping, context);
}

/// The dtype that holds the rows' values exactly.
DType exact_dtype(const Lookup& x) { return x.weights ? real_dtype(x.table.dtype) : x.table.dtype; }

}  // namespace

void add_slopes(const CheckedLookup& x, const Tensor& near, const Tensor& out,
                const Context& context) {
  dot(x, near, out, true, context);
}

void copy_rows(const CheckedLookup& x, const Tensor& out, const Context& context) {
  const Lookup& given = x.given();
  check_lookup_output(x, out, {out.dtype, followed_by({x.rows().values}, x.features())},
                      context.device);
  check_conversion(given.table.dtype, "table", out.dtype);
  if (out.dtype != given.table.dtype && out.dtype != exact_dtype(given)) {
    return with_temporary({exact_dtype(given), out.shape}, context, [&](const Tensor& exact) {
      copy_rows(x, exact, context);
      ops::cast(exact, out, {}, context);
    });
  }
  if (given.weights) {
    map_lookup(x, nullptr, out, context);
  } else {
    copy_slices(rows_along(given.table, 0, "table"), given.links.ids.values, out, context);
  }
  zero_outside(Ragged{out, given.links.ids.offsets}, context);
}

}  // namespace ops

TensorSpec dot_result(const Lookup& x, const Tensor& per_row) {
  return as_operator("dot", [&] { return ops::dot_spec(CheckedLookup(x), per_row); });
}

TensorSpec dot_result(const Input& x, const Tensor& per_row) {
  return as_operator("dot", [&] { return ops::dot_spec(StoredRows(x), per_row); });
}

void dot(const Lookup& x, const Tensor& per_row, const Tensor& out, const DotOptions& options,
         const Context& context) {
  as_operator("dot",
              [&] { ops::dot(CheckedLookup(x), per_row, out, options.fill_outside, context); });
}

void dot(const Input& x, const Tensor& per_row, const Tensor& out, const DotOptions& options,
         const Context& context) {
  as_operator("dot", [&] { ops::dot(x, per_row, out, options.fill_outside, context); });
}

void to_ragged(const Lookup& x, const Ragged& out, const Context& context) {
  as_operator("to_ragged", [&] {
    const CheckedLookup checked(x);
    const Rows rows = checked.rows();
    ops::check_bounded_output(out, {followed_by({rows.values}, checked.features()), rows.count + 1},
                              context.device);
    checked.check_apart_from(out.offsets, "out.offsets");
    Tensor values = out.values;
    values.shape[0] = rows.values;
    ops::copy_rows(checked, values, context);
    ops::cast(x.links.ids.offsets, out.offsets, {}, context);
  });
}

void with_copied_rows(const Lookup& x, const Context& context,
                      const std::function<void(const Ragged&)>& use) {
  const CheckedLookup checked = as_operator("Lookup", [&] { return CheckedLookup(x); });
  const Dims shape = followed_by({checked.rows().values}, checked.features());
  with_temporary({ops::exact_dtype(x), shape}, context, [&](const Tensor& values) {
    as_operator("Lookup", [&] { ops::copy_rows(checked, values, context); });
    use({values, x.links.ids.offsets});
  });
}

}  // namespace serried
