// Launches the kernel for take, put, flat indices and fills.
#include "ops/take/places.h"
#include "ops/take/tuning.h"
#include "rows/cuda/device_table.h"
#include "runtime/cuda/launch.h"

namespace serried::cuda {

namespace {

/// The size of the items if a warp can move a place's features together, or else 0.
int unit_bytes(const PlaceJob& job) {
  const bool are_adjacent =
      job.kind == PlaceJob::Kind::fill ? job.near.has_adjacent_features() : job.moves_vectors();
  const bool are_aligned = job.aligned || job.bytes <= 4;
  return are_adjacent && are_aligned && job.features.value * kWarp >= kPlacesPerWarp ? job.bytes
                                                                                     : 0;
}

}  // namespace

Program place_program(bool indices_have_own_rows, int unit_bytes) {
  return {"ops/take/cuda/places.cuh",
          {message("serried::cuda::visit_places<", std::boolalpha, indices_have_own_rows, ", ",
                   unit_bytes, '>')}};
}

void visit_places(const PlaceProblem& problem, const Context& context) {
  const Stream stream(context);
  const DeviceTable near(stream, problem.near_table);
  const DeviceTable indices(stream, problem.indices_table);
  const DeviceTable far(stream, problem.far_table);
  PlaceJob job = problem.job;
  job.near = near.relocate(job.near);
  job.indices = indices.relocate(job.indices);
  job.far = far.relocate(job.far);
  const int64_t blocks = ceil_div(job.items(), int64_t{kPlacesPerWarp} * (kBlockThreads / kWarp));
  if (job.fills_ends()) {
    const Kernels& kernels = load_kernels(stream, "ends", [] {
      return Program{"ops/take/cuda/places.cuh", {"serried::cuda::fill_ends<serried::PlaceJob>"}};
    });
    launch(stream, kernels[0],
           std::min(blocks, int64_t{kOutsideBlocks} * stream.gpu().multiprocessors), {&job});
  } else {
    const bool own = job.indices_have_own_rows;
    const int unit = unit_bytes(job);
    const Kernels& kernels =
        load_kernels(stream, {'p', static_cast<char>(own), static_cast<char>(unit)},
                     [&] { return place_program(own, unit); });
    launch(stream, kernels[0], blocks, {&job});
  }
  for (const DeviceTable* table : {&near, &indices, &far}) table->keep();
}

}  // namespace serried::cuda
