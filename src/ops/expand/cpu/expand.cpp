#include <cstring>

#include "base/table.h"
#include "ops/expand/expand.h"
#include "rows/cpu/spans.h"
#include "runtime/cpu/short_size.h"

namespace serried::cpu {
namespace {

/// `bytes` is an entry's, as a constant where that is short.
void expand_tile(const Expansion& expansion, const Tile& tile, auto bytes) {
  const char* entries = pointer_to<char>(expansion.entries);
  char* values = pointer_to<char>(expansion.values) + tile.first_value * bytes;
  for (int64_t row = greater(tile.first_row - 1, 0L); row < tile.first_row + tile.rows; ++row) {
    const TileExtent place = tile.clip(expansion.rows.extent(row));
    const char* __restrict entry = entries + row * expansion.entry_step;
    char* __restrict to = values + place.begin * bytes;
    for (int i = 0; i < place.length; ++i) std::memcpy(to + i * bytes, entry, bytes);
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
