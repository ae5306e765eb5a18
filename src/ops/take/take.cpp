#include "ops/take/take.h"

#include "base/checks.h"
#include "base/dims.h"
#include "ops/take/places.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"

namespace serried {
namespace ops {

void take(IndexedRows& indexed, const Input& x, const Input& out, const TakeOptions& options,
          const Context& context) {
  const Input& indices = indexed.indices();
  check_device(x, context.device);
  check_like(out, "out", indices, "indices", indexed.taken_shape());
  check_output(out, "out", context.device, {{x, "x"}, {indices, "indices"}});
  if (!is_empty_batch(x)) check_dtype(out, "out", indexed.far().source.dtype);
  PlaceProblem problem = indexed.job(PlaceJob::Kind::take, out, "out", context);
  problem.job.inside.halves[0] = scalar_bits(options.fill, problem.job.near.dtype, "fill");
  problem.job.writes_outside = fills_outside(out, options.fill_outside);
  run_places(problem, context);
}

void put(const Input& values, const Input& indices, const Input& out, const TakeOptions& options,
         const Context& context) {
  IndexedRows indexed(indices, out, "like", options.axis, options.one_each);
  // Whole vectors show in the axes that `values` has beyond those of the indices.
  if (shape_of(values).size() > shape_of(indices).size()) indexed.prefer_vectors();
  check_paired(values, "values", indices, "indices", indexed.taken_shape(), context.device);
  check_output(out, "out", context.device, {{values, "values"}, {indices, "indices"}});
  const PlaceProblem problem = indexed.job(PlaceJob::Kind::put, values, "values", context);
  if (!is_empty_batch(values)) check_dtype(out, "out", problem.job.near.dtype);
  const uint64_t fill = scalar_bits(options.fill, indexed.far().source.dtype, "fill");
  fill_rows(indexed.far(), fill,
            fills_outside(out, options.fill_outside) ? std::optional(0) : std::nullopt, context);
  run_places(problem, context);
}

void check_ids(const Tensor& ids, int64_t size, const Context& context) {
  PlaceJob job = places_of(dense_rows(ids, 0, ids.rank()), PlaceJob::Kind::take).job;
  job.indices = job.near;
  job.index_bytes = job.bytes;
  job.far.rows = {1, size, {}, {}, size};
  const auto bad = cpu::find_bad_place(job, context);
  if (!bad) return;
  std::string position;
  int64_t rest = bad->place;
  for (int axis = ids.rank() - 1; axis >= 0; rest /= ids.shape[axis--])
    position = message('[', rest % ids.shape[axis], ']', position);
  fail<ValueError>("ids", position, " is ", bad->index, ", but that axis of x has size ", size);
}

Dims index_select_shape(const Tensor& x, const Tensor& ids, int64_t axis) {
  const RowSet rows = rows_along(x, axis, "x");
  check_view(ids, "ids");
  check_holds_indices(ids.dtype, "ids");
  return followed_by(followed_by(rows.outer, ids.shape), rows.features);
}

void index_select(const Tensor& x, const Tensor& ids, const Tensor& out, int64_t axis,
                  const Context& context) {
  const Dims shape = ops::index_select_shape(x, ids, axis);
  check_device(x.device, "x", context.device);
  check_device(ids.device, "ids", context.device);
  const RowSet rows = rows_along(x, axis, "x");
  if (!context.device.is_cuda()) check_ids(ids, rows.source.longest, context);
  check_output(out, "out", {x.dtype, shape}, context.device);
  check_disjoint(out, "out", x, "x");
  check_disjoint(out, "out", ids, "ids");
  copy_slices(rows, ids, out, context);
}

void copy_slices(const RowSet& rows, const Tensor& ids, const Tensor& out, const Context& context) {
  // A take in which all rows have the same indices.
  const int first = rows.outer.size();
  Tensor repeated{ids.data, ids.dtype, ids.device, followed_by(rows.outer, ids.shape), {}};
  for (int outer = 0; outer < first; ++outer) repeated.strides.push_back(0);
  repeated.strides = followed_by(repeated.strides, ids.strides);
  const RowSet written = dense_rows(out, first, repeated.rank());
  PlaceProblem problem = places_of(written, PlaceJob::Kind::take);
  problem.job.indices = dense_rows(repeated, first, repeated.rank()).source;
  problem.job.index_bytes = info(ids.dtype).bytes;
  problem.job.far = rows.source;
  run_places(problem, context);
}

void flat_indices(const Input& indices, const Input& like, const Input& out,
                  const FlatIndicesOptions& options, const Context& context) {
  IndexedRows indexed(indices, like, "like", -1);
  check_device(like, context.device, "like");
  check_like(out, "out", indices, "indices", shape_of(indices));
  check_output(out, "out", context.device, {{like, "like"}, {indices, "indices"}});
  PlaceProblem problem = indexed.job(PlaceJob::Kind::flatten, out, "out", context);
  if (!is_empty_batch(out))
    check_index_dtype(problem.job.near.dtype, "out", indexed.far().source.rows.values);
  problem.job.outside.halves[0] = ~uint64_t{0};
  problem.job.writes_outside = fills_outside(out, options.fill_outside);
  run_places(problem, context);
}

}  // namespace ops

Dims take_shape(const Input& x, const Input& indices, const TakeOptions& options) {
  return as_operator("take", [&] { return ops::rows_to_take(x, indices, options).taken_shape(); });
}

void take(const Input& x, const Input& indices, const Input& out, const TakeOptions& options,
          const Context& context) {
  as_operator("take", [&] {
    ops::IndexedRows indexed = ops::rows_to_take(x, indices, options);
    ops::take(indexed, x, out, options, context);
  });
}

void put(const Input& values, const Input& indices, const Input& out, const TakeOptions& options,
         const Context& context) {
  as_operator("put", [&] { ops::put(values, indices, out, options, context); });
}

Dims index_select_shape(const Tensor& x, const Tensor& ids, std::int64_t axis) {
  return as_operator("index_select", [&] { return ops::index_select_shape(x, ids, axis); });
}

void index_select(const Tensor& x, const Tensor& ids, const Tensor& out, std::int64_t axis,
                  const Context& context) {
  as_operator("index_select", [&] { ops::index_select(x, ids, out, axis, context); });
}

void flat_indices(const Input& indices, const Input& like, const Input& out,
                  const FlatIndicesOptions& options, const Context& context) {
  as_operator("flat_indices", [&] { ops::flat_indices(indices, like, out, options, context); });
}

}  // namespace serried
