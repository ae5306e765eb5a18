// A join of up to three inputs adds their offsets up where it needs them, and a larger one first
// writes them to scratch.
#include "ops/copy/row_copies.h"

#include "base/dims.h"
#include "ops/copy/planner.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"

namespace serried {
namespace {

RowAddresses addresses_of(const StoredRows& x) {
  const int64_t step = x.tensor.strides[0] * info(x.tensor.dtype).bytes;
  const bool packed = x.place_axis() == 0;
  return {x.rows, address_of(x.tensor.data), packed ? 0 : step, packed ? step : 0};
}

/// The axes of a row. Its length is only known to the device, so it must not count as 1 or 0.
Tensor any_row(const StoredRows& x) {
  Tensor row = x.tensor;
  row.shape.assign(std::span(x.tensor.shape).subspan(x.place_axis()));
  row.strides.assign(std::span(x.tensor.strides).subspan(x.place_axis()));
  row.shape[0] = std::max<int64_t>(row.shape[0], 2);
  return row;
}

Route route_along_rows(const StoredRows& from, const StoredRows& to, std::vector<CopyAxis>& axes) {
  const Tensor row = any_row(to);
  return CopyAxes(any_row(from), row, axis_range(0, row.rank())).route_to_elements(axes);
}

template <class Layout>
void add_step(CopyPlan& plan, DType from, DType to, const Layout& layout, int64_t rows,
              const CopyTuning& tuning) {
  constexpr int64_t kManyTiles = 8192;
  Tiling tiling = copy_tiling(tuning, from, to);
  const int64_t length = layout.path_length(tiling);
  const bool are_short = has_short_rows(rows, length, tiling, tuning.short_row_mean);
  if (are_short && length >= kManyTiles * tiling.size) tiling.size *= tuning.short_row_growth;
  plan.steps.push_back({from, to, layout, tiling, length, {}, false, false, are_short});
}

StoredRows checked_rows(const Input& x) {
  if (indices_of(x) == nullptr)
    fail<TypeError>("x is ", layout_name(x.index()), ", but must have offsets or lengths");
  check_shape(x, "x", shape_of(x));
  const auto* ragged = std::get_if<Ragged>(&x);
  return ragged != nullptr ? StoredRows(*ragged) : StoredRows(std::get<Padded>(x));
}

}  // namespace

StoredRows::StoredRows(const Input& x) : StoredRows(checked_rows(x)) {}
StoredRows::StoredRows(const Ragged& x) : rows(rows_of(x)), tensor(x.values) {}
StoredRows::StoredRows(const Padded& x) : rows(rows_of(x)), tensor(x.data) {}

StoredRows::StoredRows(const Tensor& data)
    : rows{data.shape[0], data.shape[0] * data.shape[1], {}, {}, data.shape[1]}, tensor(data) {}

Dims StoredRows::places() const { return Dims(std::span(tensor.shape).first(place_axis() + 1)); }

Dims StoredRows::features() const {
  return Dims(std::span(tensor.shape).subspan(place_axis() + 1));
}

std::shared_ptr<const CopyPlan> plan_repacking(const StoredRows& from, const StoredRows& to,
                                               bool fills, const CopyTuning& tuning,
                                               const IndexArray& sources) {
  auto plan = std::make_shared<CopyPlan>();
  if (to.tensor.size() == 0) return plan;
  std::vector<CopyAxis> axes;
  const Repacking layout{addresses_of(from),
                         addresses_of(to),
                         product(to.features()),
                         route_along_rows(from, to, axes),
                         fills,
                         sources};
  plan->table.append(axes);
  add_step(*plan, from.tensor.dtype, to.tensor.dtype, layout, to.rows.count, tuning);
  return plan;
}

std::shared_ptr<const CopyPlan> plan_row_join(std::span<const Ragged> inputs, bool appends,
                                              const Ragged& out, const CopyTuning& tuning) {
  const StoredRows to(out);
  std::vector<CopyAxis> axes;
  std::vector<JoinInput> described;
  int64_t rows = 0;
  for (const Ragged& input : inputs) {
    const StoredRows from(input);
    described.push_back(
        {addresses_of(from), rows, route_along_rows(from, to, axes), from.tensor.dtype});
    rows += from.rows.count;
  }

  auto plan = std::make_shared<CopyPlan>();
  plan->table.append(axes);
  const int64_t count = std::ssize(inputs);
  RowJoin layout{plan->table.append(described),
                 make_divisor(count),
                 appends,
                 {},
                 product(to.features()),
                 addresses_of(to),
                 {appends ? count : rows, to.rows.values, {}, {}, 0}};
  for (const JoinInput& input : described) {
    if (std::ranges::count(plan->steps, input.dtype, &CopyStep::from) != 0) continue;
    layout.dtype = input.dtype;
    add_step(*plan, input.dtype, out.values.dtype, layout, layout.segments.count, tuning);
    if (layout.segments.count == 0) plan->steps.back().path_length = 0;
  }
  return plan;
}

}  // namespace serried
