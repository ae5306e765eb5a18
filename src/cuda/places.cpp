#include "cuda/places.h"

#include <cstring>

#include "core/merge_axes.h"
#include "cuda/device_table.h"
#include "cuda/launch.h"
#include "cuda/tuning.h"

namespace serried::cuda {

namespace {

/// Calls `visit` with each stride, but those of the features.
template <class Visit>
void for_each_stride(Source& rows, Visit visit) {
  visit(rows.start_stride);
  for (int axis = 0; axis < rows.row_axes.count; ++axis) visit(rows.row_strides.along[axis]);
  for (int axis = 0; axis < rows.walk.axes.count; ++axis) visit(rows.walk.strides.along[axis]);
}

/// Joins adjacent features into the widest elements that their addresses allow.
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

}  // namespace

Program place_program() { return {"cuda/kernels/places.cuh", {"serried::cuda::visit_places"}}; }

void visit_places(const PlaceProblem& problem, const Context& context) {
  const Stream stream(context);
  const DeviceTable near(stream, problem.near_table);
  const DeviceTable indices(stream, problem.indices_table);
  const DeviceTable far(stream, problem.far_table);
  PlaceJob job = problem.job;
  job.near = near.relocate(job.near);
  job.indices = indices.relocate(job.indices);
  job.far = far.relocate(job.far);
  widen_elements(job);
  int64_t blocks = ceil_div(job.items(), int64_t{kPlacesPerWarp} * (kBlockThreads / kWarp));
  if (!job.writes_inside && job.near.rows.offsets.data != nullptr)
    blocks = std::min(blocks, int64_t{kOutsideBlocks} * stream.gpu().multiprocessors);
  launch(stream, load_kernels(stream, "places", place_program)[0], blocks, {&job});
  for (const DeviceTable* table : {&near, &indices, &far}) table->keep();
}

}  // namespace serried::cuda
