// A block of a reduction sorts its tile's work by size, so that each piece gets as many
// threads as suits it.
#pragma once

#include "rows/tiles.h"
#include "rows/tuning.h"
#include "runtime/cuda/block.cuh"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// A TileExtent in four bytes.
struct alignas(4) ShortExtent {
  uint16_t begin;
  uint16_t length;

  static ShortExtent of(TileExtent in_tile) {
    return {static_cast<uint16_t>(in_tile.begin), static_cast<uint16_t>(in_tile.length)};
  }
};

/// A row past kMediumRow, or one chunk of it.
struct Piece {
  int64_t row;
  Extent extent;  ///< Of the whole row.
  int64_t index;  ///< Of the piece's first value, in the row.
  int length;
};

/// Rows up to kTinyRow are taken where they stand, and need no list.
template <int kTileSize>
class TilePlan {
 public:
  Queue<uint16_t, kTileSize / kTinyRow + 1> short_rows;
  static constexpr int kLongRows = kTileSize / kMediumRow + 2;
  static_assert(kLongRows <= 256);
  Queue<Piece, kLongRows> long_rows;  ///< All that the tile owns of each.
  mutable int dealt;                  ///< Jobs on short rows that warps have drawn.

  [[nodiscard]] int medium_count() const { return upper_rows_.size() + lower_rows_.size(); }

  /// The longer half comes first, so that the teams of a warp take about as long.
  [[nodiscard]] int medium_row(int number) const {
    const int lower = number - upper_rows_.size();
    return lower < 0 ? upper_rows_.items[number] : lower_rows_.items[lower];
  }

  [[nodiscard]] int piece_count() const { return chunks_.size(); }

  [[nodiscard]] Piece piece(int number) const {
    const Chunk chunk = chunks_.items[number];
    Piece piece = long_rows.items[chunk.long_row];
    piece.index += chunk.number * kChunk;
    piece.length = lesser(piece.length - chunk.number * kChunk, kChunk);
    return piece;
  }

  /// Needs a barrier before fill().
  void clear() {
    if (thread_index() != 0) return;
    short_rows.pushed = lower_rows_.pushed = upper_rows_.pushed = 0;
    long_rows.pushed = chunks_.pushed = dealt = 0;
  }

  /// Also writes one extent for each row. Needs a barrier before the plan is read.
  void fill(const Rows& rows, const Tile& tile, ShortExtent* extents) {
    constexpr int kBatch = 4;  // rows whose offsets a thread loads at once
    const int inner = tile.rows - 1;
    const InnerRows inner_rows(rows, tile);
#pragma unroll 1
    for (int first = thread_index(); first < inner; first += kBatch * kBlockThreads) {
      TileExtent loaded[kBatch];
      inner_rows.visit([&](auto extent_of) {
#pragma unroll
        for (int b = 0; b < kBatch; ++b)
          loaded[b] = extent_of(lesser(first + b * kBlockThreads, inner - 1));
      });
      unsigned listed = 0;
#pragma unroll
      for (int b = 0; b < kBatch; ++b) {
        const int i = first + b * kBlockThreads;
        if (i < inner) extents[i] = ShortExtent::of(loaded[b]);
        if (i < inner && loaded[b].length > kTinyRow) listed |= 1U << b;
      }
#pragma unroll 1
      for (; listed != 0; listed &= listed - 1) {
        const int i = first + (__ffs(static_cast<int>(listed)) - 1) * kBlockThreads;
        list_row(i, {tile.first_value + extents[i].begin, extents[i].length}, tile);
      }
    }

    // The tile's last row, and the row before its first, may reach far outside it.
    const int edge = kBlockThreads - 1 - thread_index();
    const int i = edge == 0 ? inner : -1;
    if (edge < 2 && (edge == 0 ? i >= 0 : tile.first_row > 0)) {
      const Extent extent = rows.extent(tile.first_row + i);
      const bool in_pieces = extent.length > kMediumRow;
      if (i >= 0)
        extents[i] = ShortExtent::of(in_pieces ? TileExtent{0, kChunk} : tile.clip(extent));
      if (in_pieces || (i >= 0 && extents[i].length > kTinyRow)) list_row(i, extent, tile);
    }
  }

 private:
  struct Chunk {
    uint8_t long_row;
    uint8_t number;
  };

  void list_row(int i, Extent row, const Tile& tile) {
    if (row.length <= kLanes) {
      short_rows.push(static_cast<uint16_t>(i));
    } else if (row.length <= kMediumRow / 2) {
      lower_rows_.push(static_cast<uint16_t>(i));
    } else if (row.length <= kMediumRow) {
      upper_rows_.push(static_cast<uint16_t>(i));
    } else if (const Extent owned = tile.owned(row); owned.length > 0) {
      const auto length = static_cast<int>(owned.length);
      const int at = long_rows.push({tile.first_row + i, row, owned.start, length});
      if (at < 0) return;
      chunks_.push(ceil_div(length, kChunk), [=](int number) {
        return Chunk{static_cast<uint8_t>(at), static_cast<uint8_t>(number)};
      });
    }
  }

  Queue<uint16_t, kTileSize / kLanes + 1> lower_rows_;
  Queue<uint16_t, 2 * kTileSize / kMediumRow + 1> upper_rows_;
  Queue<Chunk, kLongRows + kTileSize / kChunk> chunks_;
};

}  // namespace serried::cuda
