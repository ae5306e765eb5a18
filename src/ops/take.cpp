#include "ops/take.h"

#include "core/checks.h"
#include "core/layouts.h"
#include "core/operand_checks.h"
#include "core/scalar_bits.h"
#include "cpu/places.h"
#include "ops/places.h"

namespace serried {
namespace ops {
namespace {

/// Indices, and the rows that they point into.
class Lookup {
 public:
  Lookup(const Input& indices, const Input& far, const char* far_name, std::optional<int64_t> axis)
      : indices_(indices), far_name_(far_name) {
    const auto* dense = std::get_if<Tensor>(&indices);
    const auto* matrix = std::get_if<Tensor>(&far);
    far_ = rows_along(far, axis, far_name);
    if (dense == nullptr && axis && matrix != nullptr && matrix->rank() == 2)
      far_ = matrix_rows(*matrix, *axis);
    index_rows_ = dense != nullptr ? match_dense(*dense) : match_rows();
    const DType dtype = index_rows_.source.dtype;
    if (!is_index_dtype(dtype) && !is_empty_batch(indices))
      fail<TypeError>("indices has dtype ", dtype, ", but must be int32 or int64");
  }

  [[nodiscard]] const RowSet& far() const { return far_; }

  /// Of what has an element for each index, or a whole feature vector if the indices have no
  /// features.
  [[nodiscard]] Dims taken_shape() const {
    Dims shape = shape_of(indices_);
    if (index_rows_.features.size() > 0) return shape;
    for (const int64_t dim : far_.features) shape.push_back(dim);
    return shape;
  }

  /// A job on `near`, which was checked to have the layout of the indices.
  [[nodiscard]] PlaceProblem job(PlaceJob::Kind kind, const Input& near, const char* name,
                                 const Context& context) {
    check_device(indices_, context.device, "indices");
    const auto* dense = std::get_if<Tensor>(&near);
    near_ = dense != nullptr ? dense_rows(*dense, far_.outer.size(), end_axis_)
                             : rows_along(near, -1, name);
    Rows& rows = near_.source.rows;
    // The offsets of the first argument count. In a put, the buffers may differ past the rows.
    if (kind == PlaceJob::Kind::put) {
      rows.values = std::min(rows.values, index_rows_.source.rows.values);
    } else {
      near_.share_rows(index_rows_);
    }
    PlaceProblem problem = places_of(near_, kind);
    problem.job.indices = index_rows_.source;
    problem.job.far = far_.source;
    problem.job.index_bytes = info(index_rows_.source.dtype).bytes;
    problem.indices_table = index_rows_.table;
    problem.far_table = far_.table;
    if (context.device.is_cuda()) return problem;
    if (const auto bad = cpu::find_bad_place(problem.job, context)) {
      fail<ValueError>("indices has ", bad->index, " at place ", bad->place, " of row ", bad->row,
                       ", but that row of ", far_name_, " has length ",
                       far_.source.rows.extent(bad->row).length);
    }
    return problem;
  }

 private:
  /// After the axes of the rows may come an axis of places, and then the features or none.
  RowSet match_dense(const Tensor& indices) {
    check_view(indices, "indices");
    const int first = far_.outer.size();
    const std::span shape(indices.shape);
    const bool has_rows = indices.rank() >= first && Dims(shape.first(first)) == far_.outer;
    for (const Dims& features : {far_.features, Dims{}}) {
      end_axis_ = indices.rank() - features.size();
      if (has_rows && (end_axis_ == first || end_axis_ == first + 1) &&
          Dims(shape.subspan(end_axis_)) == features)
        return dense_rows(indices, first, end_axis_);
    }
    fail<ValueError>("indices has shape ", indices.shape, ", but ", far_name_, " has rows ",
                     far_.outer, " and features ", far_.features);
  }

  [[nodiscard]] RowSet match_rows() const {
    RowSet rows = rows_along(indices_, -1, "indices");
    if (rows.source.rows.count != far_.source.rows.count) {
      fail<ValueError>("indices has ", rows.source.rows.count, " rows, but ", far_name_, " has ",
                       far_.source.rows.count);
    }
    // The tensors of a Batch cannot take features on.
    if (rows.features != far_.features && (rows.features.size() > 0 || rows.table != nullptr))
      fail<ValueError>("indices has features ", rows.features, ", but ", far_name_, " has ",
                       far_.features);
    return rows;
  }

  const Input& indices_;
  const char* far_name_;
  RowSet far_;
  RowSet index_rows_;
  RowSet near_;
  int end_axis_ = 0;  ///< Where the features of dense indices start.
};

}  // namespace

Dims take_shape(const Input& x, const Input& indices, const TakeOptions& options) {
  return Lookup(indices, x, "x", options.axis).taken_shape();
}

void take(const Input& x, const Input& indices, const Input& out, const TakeOptions& options,
          const Context& context) {
  Lookup lookup(indices, x, "x", options.axis);
  check_device(x, context.device);
  check_like(out, "out", indices, "indices", lookup.taken_shape());
  check_output(out, "out", context.device, {{x, "x"}, {indices, "indices"}});
  if (!is_empty_batch(x)) check_dtype(out, "out", lookup.far().source.dtype);
  PlaceProblem problem = lookup.job(PlaceJob::Kind::take, out, "out", context);
  problem.job.inside.halves[0] = scalar_bits(options.fill, problem.job.near.dtype, "fill");
  problem.job.writes_outside = fills_outside(out, options.fill_outside);
  run_places(problem, context);
}

void put(const Input& values, const Input& indices, const Input& out, const TakeOptions& options,
         const Context& context) {
  Lookup lookup(indices, out, "like", options.axis);
  check_device(values, context.device, "values");
  Dims shape = lookup.taken_shape();
  const auto* packed = std::get_if<Ragged>(&values);
  if (packed != nullptr && values.index() == indices.index() && packed->values.rank() > 0)
    shape[0] = packed->values.shape[0];
  check_like(values, "values", indices, "indices", shape);
  check_output(out, "out", context.device, {{values, "values"}, {indices, "indices"}});
  const PlaceProblem problem = lookup.job(PlaceJob::Kind::put, values, "values", context);
  if (!is_empty_batch(values)) check_dtype(out, "out", problem.job.near.dtype);
  const uint64_t fill = scalar_bits(options.fill, lookup.far().source.dtype, "fill");
  fill_rows(lookup.far(), fill,
            fills_outside(out, options.fill_outside) ? std::optional(0) : std::nullopt, context);
  run_places(problem, context);
}

void flat_indices(const Input& indices, const Input& like, const Input& out,
                  const FlatIndicesOptions& options, const Context& context) {
  Lookup lookup(indices, like, "like", -1);
  check_device(like, context.device, "like");
  check_like(out, "out", indices, "indices", shape_of(indices));
  check_output(out, "out", context.device, {{like, "like"}, {indices, "indices"}});
  PlaceProblem problem = lookup.job(PlaceJob::Kind::flatten, out, "out", context);
  if (!is_empty_batch(out))
    check_index_dtype(problem.job.near.dtype, "out", lookup.far().source.rows.values);
  problem.job.outside.halves[0] = ~uint64_t{0};
  problem.job.writes_outside = fills_outside(out, options.fill_outside);
  run_places(problem, context);
}

}  // namespace ops

Dims take_shape(const Input& x, const Input& indices, const TakeOptions& options) {
  return as_operator("take", [&] { return ops::take_shape(x, indices, options); });
}

void take(const Input& x, const Input& indices, const Input& out, const TakeOptions& options,
          const Context& context) {
  as_operator("take", [&] { ops::take(x, indices, out, options, context); });
}

void put(const Input& values, const Input& indices, const Input& out, const TakeOptions& options,
         const Context& context) {
  as_operator("put", [&] { ops::put(values, indices, out, options, context); });
}

void flat_indices(const Input& indices, const Input& like, const Input& out,
                  const FlatIndicesOptions& options, const Context& context) {
  as_operator("flat_indices", [&] { ops::flat_indices(indices, like, out, options, context); });
}

}  // namespace serried
