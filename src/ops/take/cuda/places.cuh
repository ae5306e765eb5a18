// The kernel behind take, put, flat indices and fills.
#pragma once

#include "ops/take/rules.h"
#include "ops/take/tuning.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// Visits the items from `first` up to `end`. The whole warp must call.
template <bool kOwnRows>
void visit_items(const PlaceJob& job, int64_t first, int64_t end) {
  const Rows& rows = job.near.rows;
  const bool packed = rows.offsets.data != nullptr;
  int64_t passed = 0;
  int64_t most = 0;
  if (packed) {
    const int64_t last_place = job.place_of(end - 1);
    if (job.skips_packed(job.place_of(first), last_place)) return;
    passed = offsets_passed(rows, job.place_of(first), 0, rows.count + 1, TeamProbe<kWarp>{});
    most = offsets_passed(rows, last_place, passed, rows.count + 1, TeamProbe<kWarp>{});
  }
#pragma unroll 1
  for (int64_t item = first + warp_lane(); item < end; item += kWarp) {
    const int64_t place = job.place_of(item);
    if (packed) passed = offsets_passed(rows, place, passed, most, SerialProbe{});
    job.visit<kOwnRows>(packed ? row_id(rows, passed) : job.row_of(place), place,
                        item - place * job.features.value);
  }
}

template <bool kOwnRows>
__global__ void visit_places(const __grid_constant__ PlaceJob job) {
  await_previous_kernel();
#pragma unroll 1
  for (int64_t first = grid_thread_index() / kWarp * kPlacesPerWarp; first < job.items();
       first += int64_t{gridDim.x} * (kBlockThreads / kWarp) * kPlacesPerWarp)
    visit_items<kOwnRows>(job, first, lesser(first + kPlacesPerWarp, job.items()));
}

}  // namespace serried::cuda
