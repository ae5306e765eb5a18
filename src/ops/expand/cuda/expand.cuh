// Expand. A block learns the row of each of its tile's places, and then writes aligned vectors,
// whatever the lengths of the rows and of the entries.
#pragma once

#include "ops/expand/expand.h"
#include "rows/cuda/locate_tile.cuh"
#include "rows/cuda/owners.cuh"

namespace serried::cuda {

/// Entries are read in units, of which their addresses and sizes are multiples.
template <int kUnitBytes>
__global__ void __launch_bounds__(kBlockThreads, kExpandBlocks)
    expand_tiles(const __grid_constant__ ExpandArguments arguments) {
  using Owners = PlaceOwners<kExpandTilePlaces>;
  using Unit = Packet<uint8_t, kUnitBytes>;
  constexpr int kUnits = kVectorBytes / kUnitBytes;
  constexpr int kAtOnce = greater(kExpandLoads / kUnits, 1);
  __shared__ Owners owners;
  const Expansion& expansion = arguments.expansion;
  await_previous_kernel();
  owners.clear();
  Tile tile =
      locate_tile(expansion.rows, arguments.tiling, arguments.cuts, blockIdx.x / arguments.parts);
  tile.values = lesser(tile.values, kExpandTilePlaces);
  if (tile.values == 0) return;
  owners.fill(expansion.rows, tile);

  // Bytes count from the tile's start.
  const int64_t entry_bytes = expansion.entry_bytes;
  const int64_t entries = expansion.entries + Owners::first_row(tile) * expansion.entry_step;
  const int64_t start = expansion.values + tile.first_value * entry_bytes;
  const int64_t bytes = tile.values * entry_bytes;
  const auto gather = [&]<int kCount>(int64_t at, Unpacked<Unit, kCount>& units) {
    const int64_t first_place = arguments.by_entry_bytes.quotient(at);
    auto place = static_cast<int>(first_place);
    int64_t within = at - first_place * entry_bytes;
#pragma unroll
    for (Unit& unit : units.at) {
      unit = load_global<Unit>(
          entries + static_cast<uint32_t>(owners[place]) * expansion.entry_step + within);
      within += kUnitBytes;
      if (within == entry_bytes) within = 0, ++place;
    }
  };
  const int64_t head = lesser(-start & (kVectorBytes - 1), bytes);
  const int64_t tail = head + ((bytes - head) & -kVectorBytes);
  const int64_t thread = int64_t{blockIdx.x % arguments.parts} * kBlockThreads + thread_index();
  const int64_t step = int64_t{arguments.parts} * kBlockThreads * kVectorBytes;
#pragma unroll 1
  for (int64_t first = head + thread * kVectorBytes; first < tail; first += kAtOnce * step) {
    Unpacked<Unit, kUnits> vectors[kAtOnce];
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n)
      gather(lesser(first + n * step, tail - kVectorBytes), vectors[n]);
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n) {
      if (first + n * step < tail)
        store_global(start + first + n * step, bit_cast<Packet<uint8_t, kVectorBytes>>(vectors[n]));
    }
  }
  const int64_t odd = thread * kUnitBytes;
  if (const int64_t at = odd < head ? odd : tail + odd - head; kUnits > 1 && at < bytes) {
    Unpacked<Unit, 1> unit;
    gather(at, unit);
    store_global(start + at, unit.at[0]);
  }
}

}  // namespace serried::cuda
