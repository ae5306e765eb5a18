#include "ops/take/places.h"

#include "base/merge_axes.h"
#include "ops/take/cpu/places.h"
#include "ops/take/cuda/places.h"
#include "ops/take/wide_elements.h"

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
