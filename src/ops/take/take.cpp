#include "ops/take/take.h"

#include "base/checks.h"
#include "base/dims.h"
#include "ops/take/places.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"

namespace serried {
namespace ops {
namespace {

/// Indices, and the rows that they point into.
class IndexedRows {
 public:
  IndexedRows(const Input& indices, const Input& far, const char* far_name,
              std::optional<int64_t> axis, std::optional<bool> one_each = {})
      : indices_(indices), far_name_(far_name), one_each_(one_each) {
    const auto* dense = std::get_if<Tensor>(&indices);
    const auto* matrix = std::get_if<Tensor>(&far);
    far_ = rows_along(far, axis, far_name);
    if (dense == nullptr && axis && matrix != nullptr && matrix->rank() == 2)
      far_ = matrix_rows(*matrix, *axis);
    index_rows_ = dense != nullptr ? match_dense(*dense) : match_rows();
    if (!is_empty_batch(indices)) check_holds_indices(index_rows_.source.dtype, "indices");
  }

  [[nodiscard]] const RowSet& far() const { return far_; }

  [[nodiscard]] bool fits_both_readings() const {
    const auto* dense = std::get_if<Tensor>(&indices_);
    return dense != nullptr && far_.features.size() > 0 && fits(*dense, far_.features) &&
           fits(*dense, {});
  }

  /// Reads the indices as those of whole vectors, if both readings fit and none was asked for.
  void prefer_vectors() {
    if (one_each_ || !fits_both_readings()) return;
    one_each_ = false;
    index_rows_ = match_dense(std::get<Tensor>(indices_));
  }

  /// Gives the shape that has an element for each index, or a whole feature vector if the indices
  /// have no features.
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
    if (kind != PlaceJob::Kind::put) near_.share_rows(index_rows_);
    PlaceProblem problem = places_of(near_, kind);
    problem.job.indices = index_rows_.source;
    problem.job.indices_have_own_rows =
        indices_of(near) != nullptr && !are_same_rows(near_.source.rows, index_rows_.source.rows);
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
  /// After the axes of the rows may come an axis of places, and then `features`.
  [[nodiscard]] bool fits(const Tensor& indices, const Dims& features) const {
    const int first = far_.outer.size();
    const int end = indices.rank() - features.size();
    const std::span shape(indices.shape);
    return (end == first || end == first + 1) && Dims(shape.first(first)) == far_.outer &&
           Dims(shape.subspan(end)) == features;
  }

  [[nodiscard]] const char* reading() const {
    if (!one_each_) return "";
    return *one_each_ ? ", and one_each asks for indices with those features"
                      : ", and one_each=False for indices without features";
  }

  RowSet match_dense(const Tensor& indices) {
    check_view(indices, "indices");
    for (const bool one_each : {true, false}) {
      const Dims features = one_each ? far_.features : Dims{};
      if (one_each_.value_or(one_each) != one_each || !fits(indices, features)) continue;
      end_axis_ = indices.rank() - features.size();
      return dense_rows(indices, far_.outer.size(), end_axis_);
    }
    fail<ValueError>("indices has shape ", indices.shape, ", but ", far_name_, " has rows ",
                     far_.outer, " and features ", far_.features, reading());
  }

  [[nodiscard]] RowSet match_rows() const {
    RowSet rows = rows_along(indices_, -1, "indices");
    if (rows.source.rows.count != far_.source.rows.count) {
      fail<ValueError>("indices has ", rows.source.rows.count, " rows, but ", far_name_, " has ",
                       far_.source.rows.count);
    }
    // The tensors of a Batch cannot take features on.
    const bool fits_one_each = rows.features == far_.features;
    const bool fits_vectors = rows.features.size() == 0 && (fits_one_each || rows.table == nullptr);
    if (!(one_each_ ? (*one_each_ ? fits_one_each : fits_vectors)
                    : fits_one_each || fits_vectors)) {
      fail<ValueError>("indices has features ", rows.features, ", but ", far_name_, " has ",
                       far_.features, reading());
    }
    return rows;
  }

  const Input& indices_;
  const char* far_name_;
  std::optional<bool> one_each_;
  RowSet far_;
  RowSet index_rows_;
  RowSet near_;
  int end_axis_ = 0;  ///< Where the features of dense indices start.
};

}  // namespace

Dims take_shape(const Input& x, const Input& indices, const TakeOptions& options) {
  return IndexedRows(indices, x, "x", options.axis, options.one_each).taken_shape();
}

bool fits_both_readings(const Input& x, const Input& indices, const TakeOptions& options) {
  return IndexedRows(indices, x, "x", options.axis).fits_both_readings();
}

void take(const Input& x, const Input& indices, const Input& out, const TakeOptions& options,
          const Context& context) {
  IndexedRows indexed(indices, x, "x", options.axis, options.one_each);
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
