// The CPU's way from an element to its row: what each row has is spread over its places.
#pragma once

#include <array>
#include <cstring>

#include "rows/tiles.h"

namespace serried::cpu {

/// Writes `entry_of(its row)` for each of the tile's places. `rows` has offsets.
template <class Entry, class EntryOf>
void spread_over_rows(const Rows& rows, const Tile& tile, void* memory, EntryOf entry_of) {
  const auto place = [memory](int i) { return static_cast<char*>(memory) + i * sizeof(Entry); };
  // A loop of the row's own length would be mispredicted. So whole groups are written, and the next
  // rows overwrite what lies past the end.
  constexpr int kGroup = greater<int>(64 / sizeof(Entry), 4);
  const auto fill_exactly = [&](int64_t row, TileExtent own) {
    const Entry entry = entry_of(row);
    for (int i = 0; i < own.length; ++i) std::memcpy(place(own.begin + i), &entry, sizeof entry);
  };
  const auto fill_edge = [&](int64_t row) { fill_exactly(row, tile.clip(rows.extent(row))); };
  if (tile.first_row > 0) fill_edge(tile.first_row - 1);
  InnerRows(rows, tile)
      .visit([&, first_row = tile.first_row, values = tile.values](auto extent_of) {
        for (int i = 0, inner = tile.rows - 1; i < inner; ++i) {
          const TileExtent own = extent_of(i);
          const int end = own.begin + own.length;
          if (end + kGroup > values) {
            fill_exactly(first_row + i, own);
            continue;
          }
          std::array<Entry, kGroup> group;  // NOLINT(*-member-init)
          group.fill(entry_of(first_row + i));
          int at = own.begin;
          do {
            std::memcpy(place(at), group.data(), sizeof group);
          } while ((at += kGroup) < end);
        }
      });
  if (tile.rows > 0) fill_edge(tile.first_row + tile.rows - 1);
}

}  // namespace serried::cpu
