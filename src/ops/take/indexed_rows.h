// Matches indices of any layout with the rows that they point into.
#pragma once

#include "base/checks.h"
#include "base/dims.h"
#include "ops/take/places.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"

namespace serried::ops {

/// It refers to the indices, which must outlive it.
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

  [[nodiscard]] const Input& indices() const { return indices_; }
  [[nodiscard]] const RowSet& far() const { return far_; }

  /// Whether dense indices could be one for each row and feature, and could take whole vectors too.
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

}  // namespace serried::ops
