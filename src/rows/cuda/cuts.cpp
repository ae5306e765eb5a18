#include "rows/cuda/cuts.h"

#include "rows/tuning.h"
#include "runtime/cuda/launch.h"

namespace serried::cuda {

Cut* carve_cuts(Carver& carver, const Stream& stream, const Rows& rows, Tiling tiling,
                int64_t blocks) {
  const bool quick = rows.offsets.data == nullptr || rows.count <= kFewRows ||
                     blocks <= int64_t{kFewTilesPerMultiprocessor} * stream.gpu().multiprocessors;
  return quick ? nullptr : carver.take<Cut>(tiling.tile_count(rows) + 1);
}

void find_cuts(const Stream& stream, const Rows& rows, Tiling tiling, Cut* cuts) {
  if (cuts == nullptr) return;
  const int64_t count = tiling.tile_count(rows) + 1;
  launch(stream, load_kernels(stream, "cuts", cut_program)[0],
         ceil_div(count * kCutTeam, int64_t{kBlockThreads}),
         {&rows, &tiling, &count, static_cast<const void*>(&cuts)});
}

Program cut_program() { return {"rows/cuda/find_cuts.cuh", {"serried::cuda::find_cuts"}}; }

}  // namespace serried::cuda
