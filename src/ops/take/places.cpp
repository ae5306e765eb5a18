#include "ops/take/places.h"

#include <cstring>

#include "base/dims.h"
#include "base/table.h"

namespace serried {
namespace {

/// Calls `visit` with each stride that is ever taken, but those of the features.
template <class Visit>
void for_each_stride(Source& rows, Visit visit) {
  const auto visit_axes = [&](const Axes& axes, Strides& strides) {
    for (int axis = 0; axis < axes.count; ++axis) {
      if (axes.sizes[axis].value > 1) visit(strides.along[axis]);
    }
  };
  visit(rows.start_stride);
  visit_axes(rows.row_axes, rows.row_strides);
  visit_axes(rows.walk.axes, rows.walk.strides);
}

}  // namespace

void widen_elements(PlaceJob& job) {
  const bool fills = job.kind == PlaceJob::Kind::fill;
  if (job.features.value == 1 || !(fills ? job.near.has_adjacent_features() : job.moves_vectors()))
    return;
  int64_t bits = job.features.value * job.bytes;
  for (Source* rows : {&job.near, &job.far}) {
    bits |= address_of(rows->data);
    for_each_stride(*rows, [&](int64_t stride) { bits |= stride * job.bytes; });
  }
  const int joined = widest_unit(bits) / job.bytes;
  if (joined <= 1) return;
  for (Source* rows : {&job.near, &job.far}) {
    rows->features /= joined;
    for_each_stride(*rows, [&](int64_t& stride) { stride /= joined; });
  }
  for (Pair<uint64_t>* value : {&job.inside, &job.outside}) {
    auto* first = reinterpret_cast<std::byte*>(value);
    for (int i = 1; i < joined; ++i) std::memcpy(first + i * job.bytes, first, job.bytes);
  }
  job.features = make_divisor(job.features.value / joined);
  job.bytes *= joined;
  job.aligned = true;
}

}  // namespace serried

namespace serried::ops {

PlaceProblem places_of(const RowSet& near, PlaceJob::Kind kind) {
  PlaceProblem problem{};
  PlaceJob& job = problem.job;
  job.kind = kind;
  job.writes_inside = kind != PlaceJob::Kind::fill;
  job.near = near.source;
  job.features = make_divisor(near.source.features);
  job.capacity = make_divisor(near.source.rows.capacity);
  job.bytes = info(near.source.dtype).bytes;
  problem.near_table = near.table;
  return problem;
}

void run_places(PlaceProblem problem, const Context& context) {
  if (problem.job.items() == 0) return;
  widen_elements(problem.job);
  context.device.is_cuda() ? cuda::visit_places(problem, context)
                           : cpu::visit_places(problem.job, context);
}

void fill_rows(const RowSet& rows, std::optional<uint64_t> inside, std::optional<uint64_t> outside,
               const Context& context) {
  PlaceProblem problem = places_of(rows, PlaceJob::Kind::fill);
  problem.job.writes_inside = inside.has_value();
  problem.job.writes_outside = outside.has_value();
  problem.job.inside.halves[0] = inside.value_or(0);
  problem.job.outside.halves[0] = outside.value_or(0);
  if (inside || outside) run_places(problem, context);
}

}  // namespace serried::ops
