// A tile as the CPU's loops fold it: batches of rows, and the chunks of long ones.
#pragma once

#include "ops/reduce/cpu/loops.h"
#include "rows/tiles.h"

namespace serried::cpu {

/// Fills the batch with the tile's rows from `first` on, and says whether any has several chunks.
inline bool fill_batch(const Rows& rows, const Tile& tile, int first, RowBatch& batch) {
  const int count = lesser(tile.rows - first, kRowsPerBatch);
  const int inner = lesser(count, tile.rows - first - 1);
  batch.first_row = tile.first_row + first;
  batch.count = count;
  int longest = 0;
  const auto add = [&](int i, TileExtent in_tile) {
    batch.begins[i] = in_tile.begin;
    batch.lengths[i] = in_tile.length > kChunk ? 0 : in_tile.length;
    longest = greater(longest, in_tile.length);
  };
  InnerRows(rows, tile).visit([&](auto extent_of) {
    for (int i = 0; i < inner; ++i) add(i, extent_of(first + i));
  });
  if (inner < count) {
    const Extent last = rows.extent(batch.first_row + inner);
    add(inner, last.length > kChunk ? TileExtent{0, kChunk + 1} : tile.clip(last));
  }
  for (int i = count; i % kLanes != 0; ++i) add(i, {0, 0});
  return longest > kChunk;
}

/// Calls `on_rows(batch)` for the tile's rows, and `on_chunk(row, extent, index, length)` for its
/// chunks of rows that have several. In a batch such a row is empty: finishing overwrites it.
template <class OnRows, class OnChunk>
void for_each_piece(const Rows& rows, const Tile& tile, OnRows on_rows, OnChunk on_chunk) {
  const auto visit_chunks = [&](int64_t row) {
    const Extent extent = rows.extent(row);
    if (extent.length <= kChunk) return;
    tile.for_each_chunk(extent,
                        [&](int64_t index, int length) { on_chunk(row, extent, index, length); });
  };
  if (tile.first_row > 0) visit_chunks(tile.first_row - 1);
  RowBatch batch;  // NOLINT(*-member-init)
  for (int done = 0; done < tile.rows; done += kRowsPerBatch) {
    const bool any_long = fill_batch(rows, tile, done, batch);
    on_rows(batch);
    for (int i = 0; any_long && i < batch.count; ++i) {
      if (batch.lengths[i] == 0) visit_chunks(batch.first_row + i);
    }
  }
}

}  // namespace serried::cpu
