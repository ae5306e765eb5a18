// The kernel behind take, put, flat indices and fills.
#pragma once

#include "ops/take/rules.h"
#include "ops/take/tuning.h"
#include "rows/cuda/packet.cuh"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// The lanes find the moves of `first_place` and those after it, and then the warp moves the items
/// from `first` up to `end` together. The whole warp must call.
template <class Unit>
void move_vectors(const PlaceJob& job, PlaceJob::Move own, int64_t first_place, int64_t first,
                  int64_t end) {
  const int64_t features = job.features.value;
  const auto from_lane = [](auto pointer, int lane) {
    return __shfl_sync(kWholeWarp, reinterpret_cast<int64_t>(pointer), lane);
  };
  const unsigned repeating = __ballot_sync(kWholeWarp, own.repeats);
#pragma unroll 1
  for (; first < end; first += kPlaceLoads * kWarp) {
    Unit loaded[kPlaceLoads];
    int64_t to[kPlaceLoads];
#pragma unroll
    for (int n = 0; n < kPlaceLoads; ++n) {
      const int64_t item = first + n * kWarp + warp_lane();
      const int64_t place = job.features.divide(item);
      const auto lane = static_cast<int>(place - first_place) % kWarp;
      const int64_t across = (item - place * features) * sizeof(Unit);
      const int64_t start = from_lane(own.to, lane);
      const int64_t from = from_lane(own.from, lane) + ((repeating >> lane & 1) != 0 ? 0 : across);
      to[n] = item < end && start != 0 ? start + across : 0;
      if (to[n] != 0) loaded[n] = *reinterpret_cast<const Unit*>(from);  // NOLINT(*-no-int-to-ptr)
    }
#pragma unroll
    for (int n = 0; n < kPlaceLoads; ++n) {
      if (to[n] != 0) store_global(to[n], loaded[n]);
    }
  }
}

/// A warp visits kPlacesPerWarp items. With `kUnitBytes`, those are adjacent features of that
/// size, and lie in at most kWarp places.
template <bool kOwnRows, int kUnitBytes>
__global__ void __launch_bounds__(kBlockThreads, kPlaceBlocks)
    visit_places(const __grid_constant__ PlaceJob job) {
  await_previous_kernel();
  const int64_t first = grid_warp() * kPlacesPerWarp;
  const int64_t end = lesser(first + kPlacesPerWarp, job.items());
  if (first >= end) return;
  const Rows& rows = job.near.rows;
  const bool packed = rows.offsets.data != nullptr;
  const int64_t first_place = job.place_of(first);
  const int64_t last_place = job.place_of(end - 1);
  int64_t passed = 0;
  int64_t most = 0;
  if (packed) {
    passed = offsets_passed(rows, first_place, 0, rows.count + 1, TeamProbe<kWarp>{});
    most = offsets_passed(rows, last_place, passed, rows.count + 1, TeamProbe<kWarp>{});
  }
  const auto row_of = [&](int64_t place) {
    if (packed) passed = offsets_passed(rows, place, passed, most, SerialProbe{});
    return packed ? row_id(rows, passed) : job.row_of(place);
  };
  if constexpr (kUnitBytes > 0) {
    const int64_t place = lesser(first_place + warp_lane(), last_place);
    move_vectors<Packet<uint8_t, kUnitBytes>>(job, job.find_move<kOwnRows>(row_of(place), place, 0),
                                              first_place, first, end);
  } else {
#pragma unroll 1
    for (int64_t item = first + warp_lane(); item < end; item += kWarp) {
      const int64_t place = job.place_of(item);
      job.visit<kOwnRows>(row_of(place), place, item - place * job.features.value);
    }
  }
}

/// There is seldom anything before or after a Ragged's rows, so a small grid looks for it. It is a
/// template so that it is compiled only when it is asked for.
template <class Job>
__global__ void fill_ends(const __grid_constant__ Job job) {
  await_previous_kernel();
  const Rows& rows = job.near.rows;
  const int64_t before = rows.start(0) * job.features.value;
  const int64_t inside = greater(rows.start(rows.count) * job.features.value - before, 0L);
#pragma unroll 1
  for (int64_t i = grid_thread_index(); i < job.items() - inside;
       i += int64_t{gridDim.x} * kBlockThreads) {
    const int64_t item = i < before ? i : i + inside;
    const int64_t place = job.place_of(item);
    job.template visit<false>(-1, place, item - place * job.features.value);
  }
}

}  // namespace serried::cuda
