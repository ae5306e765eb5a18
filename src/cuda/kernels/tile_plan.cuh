// A block finds its tile and sorts the tile's work by size, so that each piece gets as many
// threads as suits it.
#pragma once

#include "cuda/kernels/warp.cuh"
#include "rules/tiles.h"

namespace serried::cuda {

/// `cuts` come from find_cuts(). Without them, two warps search for the tile's two ends. Ends in a
/// barrier.
inline Tile locate_tile(const Rows& rows, Tiling tiling, const Cut* cuts, int64_t index) {
  __shared__ Cut found[2];
  if (cuts != nullptr) {
    const Tile tile(cuts[index], cuts[index + 1], tiling);
    __syncthreads();
    return tile;
  }
  if (const int end = thread_index() / kWarp; end < 2) {
    const Cut cut = find_cut(rows, tiling, (index + end) * tiling.size, TeamProbe<kWarp>{});
    if (warp_lane() == 0) found[end] = cut;
  }
  __syncthreads();
  return {found[0], found[1], tiling};
}

/// A Place in four bytes.
struct alignas(4) RowSpan {
  uint16_t begin;
  uint16_t length;

  static RowSpan of(Place place) {
    return {static_cast<uint16_t>(place.begin), static_cast<uint16_t>(place.length)};
  }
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
    const int inner = tile.rows - 1;
    const InnerRows inner_rows(rows, tile);
#pragma unroll 1
    for (int first = thread_index(); first < inner; first += kBatch * kBlockThreads) {
      Place places[kBatch];
      inner_rows.visit([&](auto place_of) {
#pragma unroll
        for (int b = 0; b < kBatch; ++b)
          places[b] = place_of(lesser(first + b * kBlockThreads, inner - 1));
      });
      unsigned larger = 0;
#pragma unroll
      for (int b = 0; b < kBatch; ++b) {
        const int i = first + b * kBlockThreads;
        if (i < inner) spans[i] = RowSpan::of(places[b]);
        if (i < inner && places[b].length > kLanes) larger |= 1U << b;
      }
#pragma unroll 1
      for (; larger != 0; larger &= larger - 1) {
        const int i = first + (__ffs(static_cast<int>(larger)) - 1) * kBlockThreads;
        if (spans[i].length <= kMediumRow) {
          medium_rows.push(static_cast<uint16_t>(i));
        } else {
          add_pieces(tile.first_row + i, {tile.first_value + spans[i].begin, spans[i].length}, tile,
                     on_chunk);
        }
      }
    }

    // The tile's last row, and the row before its first, may reach far outside it.
    const int edge = kBlockThreads - 1 - thread_index();
    const int i = edge == 0 ? inner : -1;
    if (edge < 2 && (edge == 0 ? i >= 0 : tile.first_row > 0)) {
      const Extent extent = rows.extent(tile.first_row + i);
      const Place place = tile.place(extent);
      const bool in_pieces = extent.length > kMediumRow;
      if (in_pieces) add_pieces(tile.first_row + i, extent, tile, on_chunk);
      if (i >= 0) spans[i] = RowSpan::of(in_pieces ? Place{0, kChunk} : place);
      if (i >= 0 && !in_pieces && place.length > kLanes) medium_rows.push(static_cast<uint16_t>(i));
    }
  }

 private:
  template <class OnChunk>
  void add_pieces(int64_t row, Extent extent, const Tile& tile, OnChunk on_chunk) {
    tile.for_each_chunk(extent, [&](int64_t index, int length) {
      const Piece piece{row, extent.start, index, length, extent.length <= kChunk};
      pieces.push(piece);
      if (!piece.whole_row) on_chunk(piece, extent);
    });
  }
};

}  // namespace serried::cuda
