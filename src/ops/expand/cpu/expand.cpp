#include <array>
#include <cstring>

#include "base/table.h"
#include "ops/expand/expand.h"
#include "rows/cpu/owners.h"
#include "rows/cpu/spans.h"
#include "runtime/cpu/short_size.h"

namespace serried::cpu {
namespace {

template <std::size_t kWords>
using PaddedEntry = std::array<uint64_t, kWords>;

/// `bytes` is an entry's, as a constant where that is short.
template <class Size>
void expand_tile(const Expansion& expansion, const Tile& tile, Size bytes) {
  const auto entry_of = [entries = expansion.entries, step = expansion.entry_step](int64_t row) {
    return pointer_to<char>(entries + row * step);
  };
  char* values = pointer_to<char>(expansion.values) + tile.first_value * bytes;
  const auto spread = [&]<class Entry>(Entry) {
    const auto padded = [&](int64_t row) {
      Entry entry{};
      std::memcpy(&entry, entry_of(row), bytes);
      return entry;
    };
    spread_over_rows<Entry>(expansion.rows, tile, values, padded, bytes);
  };
  if constexpr (!kSame<Size, std::size_t>) {
    spread(Either<Size{} == 2, uint16_t, Either<Size{} == 4, uint32_t, uint64_t>>{});
  } else if (bytes <= sizeof(PaddedEntry<1>)) {
    spread(PaddedEntry<1>{});
  } else if (bytes <= sizeof(PaddedEntry<2>)) {
    spread(PaddedEntry<2>{});
  } else if (bytes <= sizeof(PaddedEntry<4>)) {
    spread(PaddedEntry<4>{});
  } else {
    for (int64_t row = greater(tile.first_row - 1, 0L); row < tile.first_row + tile.rows; ++row) {
      const TileExtent own = tile.clip(expansion.rows.extent(row));
      for (int i = 0; i < own.length; ++i)
        std::memcpy(values + (own.begin + i) * bytes, entry_of(row), bytes);
    }
  }
}

}  // namespace

void expand(const Expansion& expansion, const Context& context) {
  const Rows& rows = expansion.rows;
  const auto bytes = static_cast<std::size_t>(expansion.entry_bytes);
  const Tiling tiling{static_cast<int>(greater<int64_t>(kExpandTileBytes / bytes, kChunk)), 1};
  const Extent tiles = occupied_tiles(rows, tiling);
  parallel_for(tiles.length, context.threads, [&](int64_t index) {
    const Tile tile = find_tile(rows, tiling, tiles.start + index);
    with_short_size(bytes, [&](auto size) { expand_tile(expansion, tile, size); });
  });
}

}  // namespace serried::cpu
