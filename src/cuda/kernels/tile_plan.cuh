// A block finds its tile and sorts the tile's work by size, so that each piece gets as many
// threads as suits it.
#pragma once

#include "cuda/kernels/warp.cuh"
#include "rules/tiles.h"

namespace serried::cuda {

/// Two warps search for the two ends of the tile. Ends in a barrier.
inline Tile locate_tile(const Rows& rows, Tiling tiling, int64_t index) {
  __shared__ Cut cuts[2];
  const int end = thread_index() / kWarp;
  if (end < 2) {
    const Cut cut = find_cut(rows, tiling, (index + end) * tiling.size, WarpProbe{});
    if (warp_lane() == 0) cuts[end] = cut;
  }
  __syncthreads();
  return {cuts[0], cuts[1], tiling};
}

/// Where a row lies among the tile's values. Rows past kMediumRow only say that they are.
struct alignas(4) RowSpan {
  uint16_t begin;
  uint16_t length;
};

/// A long row, or one chunk of it.
struct Piece {
  int64_t row;
  int64_t row_start;
  int64_t index;  ///< Of its first value, in the row.
  int length;
  bool whole_row;
};

/// A list in shared memory that drops what does not fit, as only bad offsets give it that much.
template <class Item, int kCapacity>
struct Queue {
  Item items[kCapacity];
  int pushed;

  void push(const Item& item) {
    const int at = atomicAdd(&pushed, 1);
    if (at < kCapacity) items[at] = item;
  }
  [[nodiscard]] int size() const { return lesser(pushed, kCapacity); }
};

template <int kTileSize>
struct TilePlan {
  Queue<uint16_t, kTileSize / kLanes + 1> medium_rows;
  Queue<Piece, kTileSize / kMediumRow + kTileSize / kChunk + 2> pieces;

  /// Needs a barrier before fill().
  void clear() {
    if (thread_index() == 0) medium_rows.pushed = pieces.pushed = 0;
  }

  /// Writes one span per row, and calls `on_chunk(piece, extent)` for each chunk of a row that has
  /// several. Needs a barrier before the plan is read.
  template <class OnChunk>
  void fill(const Rows& rows, const Tile& tile, RowSpan* spans, OnChunk on_chunk) {
    constexpr int kBatch = 4;  // rows whose offsets a thread loads at once
#pragma unroll 1
    for (int first = thread_index(); first < tile.rows; first += kBatch * kBlockThreads) {
      Extent extents[kBatch];
#pragma unroll
      for (int b = 0; b < kBatch; ++b) {
        const int i = first + b * kBlockThreads;
        if (i < tile.rows) extents[b] = rows.extent(tile.first_row + i);
      }
      unsigned long_rows = 0;
#pragma unroll
      for (int b = 0; b < kBatch; ++b) {
        const int i = first + b * kBlockThreads;
        if (i >= tile.rows) break;
        spans[i] = add_row(i, extents[b], tile);
        if (extents[b].length > kMediumRow) long_rows |= 1U << b;
      }
#pragma unroll 1
      for (; long_rows != 0; long_rows &= long_rows - 1) {
        const int i = first + (__ffs(static_cast<int>(long_rows)) - 1) * kBlockThreads;
        add_pieces(tile.first_row + i, rows, tile, on_chunk);
      }
    }
    if (thread_index() == kBlockThreads - kWarp - 1 && tile.first_row > 0) {
      add_pieces(tile.first_row - 1, rows, tile, on_chunk);
    }
  }

 private:
  RowSpan add_row(int i, Extent row, const Tile& tile) {
    if (row.length > kMediumRow) return {0, kMediumRow + 1};
    const Extent place = tile.place(row);
    if (place.length > kLanes) medium_rows.push(static_cast<uint16_t>(i));
    return {static_cast<uint16_t>(place.start), static_cast<uint16_t>(place.length)};
  }

  template <class OnChunk>
  void add_pieces(int64_t row, const Rows& rows, const Tile& tile, OnChunk on_chunk) {
    const Extent extent = rows.extent(row);
    tile.for_each_chunk(extent, [&](int64_t index, int length) {
      const Piece piece{row, extent.start, index, length, extent.length <= kChunk};
      pieces.push(piece);
      if (!piece.whole_row) on_chunk(piece, extent);
    });
  }
};

}  // namespace serried::cuda
