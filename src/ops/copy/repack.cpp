#include "ops/copy/repack.h"

#include "base/checks.h"
#include "base/dims.h"
#include "ops/copy/copy.h"
#include "ops/copy/join.h"
#include "ops/copy/row_copies.h"
#include "ops/offsets/offsets.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"
#include "runtime/cuda/transfer.h"

namespace serried {
namespace ops {
namespace {

/// Checks that both tensors of `out` are as `spec` says and apart, and that indices hold `highest`.
template <class Layout>
void check_rows_output(const Layout& out, const RowsSpec& spec, int64_t highest, Device device) {
  const auto& [values, indices] = out;
  const Label label = kSame<Layout, Ragged> ? "out.offsets" : "out.lengths";
  check_output(values, "out", {values.dtype, spec.shape}, device);
  check_index_vector(indices, label);
  check_output(indices, label, {indices.dtype, {spec.indices}}, device);
  check_disjoint(values, "out", indices, label);
  if (indices.dtype == DType::int32 && highest > kHighest<int32_t>)
    fail<TypeError>(label, " has dtype int32, which cannot hold ", highest);
}

bool appends_rows(std::span<const Ragged> xs, int64_t axis) {
  const int checked = checked_axis(axis, "axis", xs[0].values.rank() + 1, {"xs", 0});
  if (checked > 1) {
    fail<ValueError>("axis is ", axis,
                     ", but a Ragged joins on axis 0 or 1; for features, join the values");
  }
  return checked == 0;
}

}  // namespace

void check_bounded_output(const Ragged& out, RowsSpec spec, Device device) {
  const int64_t bound = spec.shape[0];
  if (out.values.rank() > 0) spec.shape[0] = std::max(bound, out.values.shape[0]);
  check_rows_output(out, spec, bound, device);
}

RaggedSpec ragged_bound(const RowSet& rows) {
  check_result_size(0, rows.source.rows.values);
  return {{rows.source.dtype, followed_by({rows.source.rows.values}, rows.features)},
          rows.source.rows.count};
}

RowsSpec padded_spec(const Ragged& x, int64_t capacity) {
  check_structure(x);
  check_not_negative(capacity, "capacity");
  const StoredRows rows(x);
  check_result_size(0, capacity);
  return {followed_by({rows.rows.count, capacity}, rows.features()), rows.rows.count};
}

RowsSpec ragged_spec(const Padded& x) {
  check_structure(x);
  const StoredRows rows(x);
  return {followed_by({rows.rows.values}, rows.features()), rows.rows.count + 1};
}

RowsSpec ragged_spec(const Batch& x) {
  return {joined_shape(x.table(), {Seam::Kind::flattened}), x.table().size() + 1};
}

RowsSpec joined_spec(std::span<const Ragged> xs, int64_t axis) {
  if (xs.empty()) fail<ValueError>("xs is empty, but a join of Ragged inputs needs one");
  for (const Ragged& x : xs) check_structure(x);
  const bool appends = appends_rows(xs, axis);
  const StoredRows first(xs[0]);
  int64_t values = 0;
  int64_t rows = 0;
  for (int64_t i = 0; i < std::ssize(xs); ++i) {
    const StoredRows x(xs[i]);
    if (x.features() != first.features()) {
      fail<ValueError>(Label("xs", i), " has features ", x.features(), ", but xs[0] has ",
                       first.features());
    }
    if (!appends && x.rows.count != first.rows.count)
      fail<ValueError>(Label("xs", i), " has ", x.rows.count, " rows, but xs[0] has ",
                       first.rows.count);
    check_result_size(values, x.rows.values);
    values += x.rows.values;
    rows = appends ? rows + x.rows.count : x.rows.count;
  }
  return {followed_by({values}, first.features()), rows + 1};
}

void refuse_capture(const Context& context) {
  if (context.device.is_cuda() && cuda::is_capturing(context)) {
    fail<RuntimeError>(
        "a CUDA graph is being captured, so the rows' lengths cannot be read; give a capacity and "
        "check=False");
  }
}

void to_padded(const Ragged& x, const Padded& out, const PadOptions& options,
               const Context& context) {
  check_structure(out);
  const int64_t capacity = out.data.shape[1];
  check_rows_output(out, padded_spec(x, capacity), capacity, context.device);
  check_device(x, context.device);
  check_conversion(x.values.dtype, "values", out.data.dtype);
  check_apart_from(out.data, "out", x);
  check_apart_from(out.lengths, "out.lengths", x);
  CopyCall call{};
  call.fill.halves[0] = scalar_bits(options.fill, out.data.dtype, "fill");
  if (options.check) {
    refuse_capture(context);
    validate_capacity(x, capacity, context);
  }

  StoredRows to(out);
  to.rows.lengths = {};
  run_copy({*plan_repacking(StoredRows(x), to, true, copy_tuning(context.device)), call}, context);
  row_lengths(x, capacity, out.lengths, context);
}

void to_ragged(const Padded& x, const Ragged& out, const Context& context) {
  check_bounded_output(out, ragged_spec(x), context.device);
  check_device(x, context.device);
  check_conversion(x.data.dtype, "data", out.values.dtype);
  check_apart_from(out, x);

  const auto plan =
      plan_repacking(StoredRows(x), StoredRows(out), false, copy_tuning(context.device));
  ops::offsets_from_lengths(x.lengths, out.offsets, context);
  run_copy({*plan, {}}, context);
}

void to_ragged(const Batch& x, const Ragged& out, const Context& context) {
  const BatchTable& batch = x.table();
  const RowsSpec spec = ragged_spec(x);
  check_rows_output(out, spec, spec.shape[0], context.device);
  check_apart_from(out.offsets, "out.offsets", x);
  if (!out.offsets.is_contiguous())
    fail<ValueError>("out.offsets has strides ", out.offsets.strides, ", but must be contiguous");

  join(batch, "x", {Seam::Kind::flattened}, out.values, context);
  std::vector<int64_t> offsets(spec.indices);
  for (int64_t i = 0; i < batch.size(); ++i) offsets[i + 1] = offsets[i] + batch.length(i);
  copy_host_indices(Tensor::contiguous(offsets.data(), DType::int64, {spec.indices}), out.offsets,
                    context);
}

TensorSpec aligned_spec(const Input& x, const Input& like) {
  const StoredRows from(x);
  return {from.tensor.dtype, followed_by(StoredRows(like).places(), from.features())};
}

void align(const Input& x, const char* name, const Input& out, const char* out_name, bool fills,
           const Context& context) {
  const StoredRows from(x);
  const StoredRows to(out);
  check_device(x, context.device);
  check_device(indices_of(out)->device, out_name, context.device);
  if (from.rows.count != to.rows.count)
    fail<ValueError>(name, " has ", from.rows.count, " rows, but ", out_name, " has ",
                     to.rows.count);
  if (!context.device.is_cuda()) check_equal_lengths(from.rows, name, to.rows, out_name);
  run_copy({*plan_repacking(from, to, fills, copy_tuning(context.device)), {}}, context);
}

void join_rows(std::span<const Ragged> xs, int64_t axis, const Ragged& out,
               const Context& context) {
  check_bounded_output(out, joined_spec(xs, axis), context.device);
  for (int64_t i = 0; i < std::ssize(xs); ++i) {
    const Label label("xs", i);
    check_conversion(xs[i].values.dtype, label, out.values.dtype);
    for (const Tensor& part : {xs[i].values, xs[i].offsets}) {
      check_device(part.device, label, context.device);
      check_disjoint(out.values, "out", part, label);
      check_disjoint(out.offsets, "out.offsets", part, label);
    }
  }
  run_copy({*plan_row_join(xs, appends_rows(xs, axis), out, copy_tuning(context.device)), {}},
           context);
}

}  // namespace ops

void to_padded(const Ragged& x, const Padded& out, const PadOptions& options,
               const Context& context) {
  as_operator("to_padded", [&] { ops::to_padded(x, out, options, context); });
}

void to_ragged(const Padded& x, const Ragged& out, const Context& context) {
  as_operator("to_ragged", [&] { ops::to_ragged(x, out, context); });
}

void to_ragged(const Batch& x, const Ragged& out, const Context& context) {
  as_operator("to_ragged", [&] { ops::to_ragged(x, out, context); });
}

void concat(std::span<const Ragged> xs, std::int64_t axis, const Ragged& out,
            const Context& context) {
  as_operator("concat", [&] { ops::join_rows(xs, axis, out, context); });
}

}  // namespace serried
