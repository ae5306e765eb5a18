// Launches the kernel for take, put, flat indices and fills.
#include "ops/take/places.h"
#include "ops/take/tuning.h"
#include "rows/cuda/device_table.h"
#include "runtime/cuda/launch.h"

namespace serried::cuda {

Program place_program(bool indices_have_own_rows) {
  return {"ops/take/cuda/places.cuh",
          {message("serried::cuda::visit_places<", std::boolalpha, indices_have_own_rows, '>')}};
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
  int64_t blocks = ceil_div(job.items(), int64_t{kPlacesPerWarp} * (kBlockThreads / kWarp));
  if (!job.writes_inside && job.near.rows.offsets.data != nullptr)
    blocks = std::min(blocks, int64_t{kOutsideBlocks} * stream.gpu().multiprocessors);
  const bool own = job.indices_have_own_rows;
  const Kernels& kernels =
      load_kernels(stream, {'p', static_cast<char>(own)}, [&] { return place_program(own); });
  launch(stream, kernels[0], blocks, {&job});
  for (const DeviceTable* table : {&near, &indices, &far}) table->keep();
}

}  // namespace serried::cuda
