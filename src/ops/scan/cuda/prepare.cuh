// What comes before a scan or a softmax of several tiles.
#pragma once

#include "ops/scan/cuda/arguments.h"
#include "rows/cuda/locate_tile.cuh"

namespace serried::cuda {

/// Finds the tiles, and clears what blocks will wait on.
__global__ void prepare_scan(const __grid_constant__ ScanArguments arguments) {
  await_previous_kernel();
  const int64_t threads = int64_t{gridDim.x} * kBlockThreads;
  for (int64_t i = grid_thread_index(); i < arguments.word_count; i += threads)
    arguments.words[i] = 0;
  if (grid_thread_index() == 0 && arguments.counters != nullptr) *arguments.counters = {};
  if (arguments.cuts != nullptr)
    find_own_cut(arguments.layout.rows, arguments.tiling, arguments.tiles + 1, arguments.cuts);
}

}  // namespace serried::cuda
