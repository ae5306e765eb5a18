// The CPU's way from an element to its row: what each row has is spread over its places.
#pragma once

#include <cstring>
#include <type_traits>

#include "rows/tiles.h"

namespace serried::cpu {

/// Writes `entry_of(its row)` for each of the tile's places. `rows` has offsets. A place has
/// the first `bytes` of an Entry.
template <class Entry, class EntryOf,
          class Size = std::integral_constant<std::size_t, sizeof(Entry)>>
void spread_over_rows(const Rows& rows, const Tile& tile, void* memory, EntryOf entry_of,
                      Size bytes = {}) {
  const auto place = [memory, bytes](int i) { return static_cast<char*>(memory) + i * bytes; };
  // A loop of the row's own length would be mispredicted. So whole groups are written, and the next
  // rows overwrite what lies past the end.
  constexpr int kGroup = greater<int>(64 / sizeof(Entry), 8);
  const int overrun = kGroup + static_cast<int>((sizeof(Entry) - 1) / bytes);
  const auto fill_exactly = [&](int64_t row, TileExtent own) {
    const Entry entry = entry_of(row);
    for (int i = 0; i < own.length; ++i) std::memcpy(place(own.begin + i), &entry, bytes);
  };
  const auto fill_edge = [&](int64_t row) { fill_exactly(row, tile.clip(rows.extent(row))); };
  if (tile.first_row > 0) fill_edge(tile.first_row - 1);
  InnerRows(rows, tile)
      .visit([&, first_row = tile.first_row, values = tile.values](auto extent_of) {
        for (int i = 0, inner = tile.rows - 1; i < inner; ++i) {
          const TileExtent own = extent_of(i);
          const int end = own.begin + own.length;
          if (end + overrun > values) {
            fill_exactly(first_row + i, own);
            continue;
          }
          const Entry entry = entry_of(first_row + i);
          int at = own.begin;
          do {
            for (int k = 0; k < kGroup; ++k)
              std::memcpy(place(at) + k * bytes, &entry, sizeof entry);
          } while ((at += kGroup) < end);
        }
      });
  if (tile.rows > 0) fill_edge(tile.first_row + tile.rows - 1);
}

}  // namespace serried::cpu
