// The way from an element to its row: a block notes the row of each of its tile's places at once.
#pragma once

#include "rows/cuda/packet.cuh"
#include "rows/tiles.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// The row of each place of a tile, counted from first_row().
template <int kPlaces>
class PlaceOwners {
 public:
  static int64_t first_row(const Tile& tile) { return greater(tile.first_row - 1, 0L); }

  int operator[](int place) const { return owners_[place]; }

  /// Needs a barrier before fill().
  void clear() { own_run() = {}; }

  /// Ends in a barrier.
  void fill(const Rows& rows, const Tile& tile) {
    if (tile.rows == 0) return;
    mark_starts(rows, tile);
    __syncthreads();
    spread_marks(static_cast<int>(tile.first_row - first_row(tile)) + tile.rows - 1);
    __syncthreads();
  }

 private:
  static constexpr int kRun = kPlaces / kBlockThreads;
  struct alignas(kVectorBytes) Run {
    uint32_t pairs[kRun / 2];
  };

  Run& own_run() { return reinterpret_cast<Run*>(owners_)[thread_index()]; }

  void mark_starts(const Rows& rows, const Tile& tile) {
    constexpr int kBatch = 4;  // rows whose offsets a thread loads at once
    const auto earlier = static_cast<int>(tile.first_row - first_row(tile));
    InnerRows(rows, tile).visit([&](auto place_of) {
#pragma unroll 1
      for (int first = thread_index(); first < tile.rows; first += kBatch * kBlockThreads) {
        TileExtent places[kBatch];
#pragma unroll
        for (int b = 0; b < kBatch; ++b)
          places[b] = place_of(lesser(first + b * kBlockThreads, tile.rows - 1));
#pragma unroll
        for (int b = 0; b < kBatch; ++b) {
          // Of the last row, which may reach far outside the tile, only the start is known.
          const int i = first + b * kBlockThreads;
          const bool has_places = i + 1 < tile.rows ? places[b].length > 0 : i + 1 == tile.rows;
          if (has_places && places[b].begin < tile.values) mark_start(places[b].begin, earlier + i);
        }
      }
    });
  }

  /// Atomic, since falling offsets can make two rows start at one place.
  void mark_start(uint32_t place, uint32_t row) {
    atomicOr(reinterpret_cast<uint32_t*>(owners_) + place / 2, row << place % 2 * 16);
  }

  /// Marks rise along the tile, so a place's row is the greatest up to it. Two that met may have
  /// made a number past `last_row`.
  void spread_marks(int last_row) {
    __shared__ int warp_marks[kBlockThreads / kWarp];
    auto marks = bit_cast<Unpacked<uint16_t, kRun>>(Run{own_run()});
    int last = 0;
#pragma unroll
    for (const int mark : marks.at) last = greater(last, mark);
    const int warp_mark = __reduce_max_sync(kWholeWarp, last);
    if (warp_lane() == 0) warp_marks[block_warp()] = warp_mark;
    const unsigned marked = __ballot_sync(kWholeWarp, last != 0) & lanes_before();
    const int latest = __shfl_sync(kWholeWarp, last, kWarp - 1 - __clz(marked));
    __syncthreads();

    int owner = marked != 0 ? latest : 0;
    for (int warp = 0; warp < block_warp(); ++warp) owner = greater(owner, warp_marks[warp]);
#pragma unroll
    for (uint16_t& mark : marks.at) {
      owner = greater<int>(owner, mark);
      mark = static_cast<uint16_t>(lesser(owner, last_row));
    }
    own_run() = bit_cast<Run>(marks);
  }

  alignas(Run) uint16_t owners_[kPlaces];
};

}  // namespace serried::cuda
