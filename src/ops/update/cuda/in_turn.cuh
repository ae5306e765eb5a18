// Two updates in one pass, of which the second reads the first's result for each row. A block runs
// both on its tile, and the second finds the operands in the cache. Only rows of several chunks are
// read again, by another kernel, once their results are folded.
#pragma once

#include "ops/update/cuda/tiles.cuh"

namespace serried::cuda {

/// Lists the tile's parts of long rows, and gives its places but for those at its ends. The whole
/// warp must call.
inline TileExtent set_long_rows_aside(const UpdatePlan& plan, const Tile& tile, LongParts& listed) {
  static_assert(UpdatePlan::kLongRows <= kWarp);
  const Piece own =
      warp_lane() < plan.long_rows.size() ? plan.long_rows.items[warp_lane()] : Piece{};
  const bool is_long = own.extent.length > kChunk;
  const TileExtent places = tile.clip(own.extent);
  const unsigned all = __ballot_sync(kWholeWarp, is_long);
  const int number = __popc(all & lanes_before());
  if (thread_index() == 0) listed.count = lesser(__popc(all), LongParts::kMost);
  if (block_warp() == 0 && is_long && number < LongParts::kMost)
    listed.parts[number] = {own.row, tile.first_value + places.begin, places.length};

  const bool leads = is_long && places.begin == 0;
  const bool trails = is_long && places.begin + places.length == tile.values;
  const int begin = __reduce_max_sync(kWholeWarp, leads ? places.length : 0);
  return {begin, __reduce_min_sync(kWholeWarp, trails ? places.begin : tile.values) - begin};
}

template <class First, class Second>
__global__ void __launch_bounds__(kBlockThreads, kUpdateTileBlocks)
    update_in_turn(const __grid_constant__ UpdateArguments arguments) {
  __shared__ UpdateStorage storage;
  __shared__ TileTask<First> first_task;
  __shared__ TileTask<Second> second_task;
  await_previous_kernel();
  const update::TaskView view = arguments.view(0, First::kTracks);
  const TileUpdate<First> first(view, first_task, storage);
  const TileUpdate<Second> second(arguments.view(1, Second::kTracks), second_task, storage);
  for_own_tiles(view, blockIdx.x, storage, [&](const Tile& tile, int64_t number) {
    first.prefetch_elements(tile);
    first.run(tile);
    const TileExtent rest = set_long_rows_aside(storage.plan, tile, arguments.long_parts[number]);
    if (rest.length <= 0) return;
    __syncthreads();
    second.run_between(tile, rest.begin, rest.begin + rest.length);
  });
}

/// The last units go first, as they are still in the cache.
template <class Second>
__global__ void __launch_bounds__(kBlockThreads, kUpdateTileBlocks)
    update_long_rows(const __grid_constant__ UpdateArguments arguments) {
  __shared__ UpdateStorage storage;
  __shared__ TileTask<Second> task;
  await_previous_kernel();
  const update::TaskView view = arguments.view(1, Second::kTracks);
  const int tiles = view.task.unit_columns;
  const LongParts* listed = arguments.long_parts + int64_t{gridDim.x - 1 - blockIdx.x} * tiles;
  if (!__any_sync(kWholeWarp, warp_lane() < tiles && listed[warp_lane()].count > 0)) return;
  const TileUpdate<Second> second(view, task, storage);
  storage.owners.clear();
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < tiles; ++i) {
#pragma unroll 1
    for (int n = 0; n < listed[i].count; ++n) {
      const Tile tile = listed[i].parts[n].tile();
      second.prefetch_elements(tile);
      second.run_between(tile, 0, tile.values);
    }
  }
}

}  // namespace serried::cuda
