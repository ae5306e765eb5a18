#include "ops/update/cpu/tiles.h"

#include <numeric>

#include "base/table.h"
#include "ops/reduce/cpu/pieces.h"
#include "rows/cpu/owners.h"
#include "runtime/cpu/thread_pool.h"
#include "scalar/sort_key.h"

namespace serried::cpu {
namespace {

thread_local Buffer tile_buffer;

}  // namespace

TileUpdate::TileUpdate(const update::TaskView& view, const LoadedBody& body)
    : view_(view),
      body_(body),
      task_rows_(*view(view.task.rows)),
      origins_(body.source->track_count()) {
  view.locate(0, origins_);
  for (int i = 0; i < body.source->params; ++i) params_[i] = view.param(i);
}

Tile TileUpdate::tile(int64_t index) const {
  return find_tile(task_rows_.rows, task_rows_.tiling, index);
}

void TileUpdate::run(const Tile& tile, std::vector<RowPart>* long_parts) const {
  const std::byte* contributions = map(tile, {});
  if (!body_.folders.empty()) fold(tile, contributions, long_parts);
}

void TileUpdate::run_around(const Tile& tile, std::span<const RowPart> parts) const {
  if (parts.empty() || parts[0].values < tile.values) map(tile, parts);
}

const std::byte* TileUpdate::map(const Tile& tile, std::span<const RowPart> left_out) const {
  const update::BodySource& body = *body_.source;
  const Rows& rows = task_rows_.rows;
  const auto is_buffered = [&](int track) {
    return track >= body.operands || body.tracks[track].use == update::Use::read_per_row;
  };
  const auto tracks = static_cast<int>(body.tracks.size());
  int buffers = (body.needs_index ? 1 : 0) + (body.asks_position ? 3 : 0);
  for (int i = 0; i < tracks; ++i) buffers += is_buffered(i) ? 1 : 0;
  // A fold reads whole groups of lanes.
  const int64_t words = tile.values + kLanes;
  auto* next =
      reinterpret_cast<int64_t*>(tile_buffer.reserve((buffers + 1) * words * sizeof(int64_t)));
  const auto take = [&] { return std::exchange(next, next + words); };

  std::array<void*, update::kMostNames> pointers{};
  for (int i = 0; i < tracks; ++i) {
    const int bytes = body.tracks[i].bytes;
    pointers[i] =
        is_buffered(i) ? take() : pointer_to(origins_.positions[i] + tile.first_value * bytes);
    if (body.tracks[i].use != update::Use::read_per_row) continue;
    visit_width(bytes, [&]<class Bits>(Bits) {
      spread_over_rows<Bits>(rows, tile, pointers[i],
                             [entries = pointer_to<Bits>(origins_.positions[i])](int64_t row) {
                               return entries[row];
                             });
    });
  }

  // The loop loads every field of a position, even if the code uses none.
  update::StripData data{&body, &view_, params_.data(), pointers.data(), next, next, next, next};
  if (body.needs_index) {
    std::iota(next, next + tile.values, tile.first_value);
    data.indices = take();
  }
  if (body.asks_position) {
    const auto spread = [&](auto entry_of) {
      spread_over_rows<int64_t>(rows, tile, next, entry_of);
      return take();
    };
    data.rows = spread([](int64_t row) { return row; });
    data.lengths = spread([&](int64_t row) { return rows.extent(row).length; });
    int64_t* places = spread([&](int64_t row) { return rows.start(row); });
    for (int i = 0; i < tile.values; ++i) places[i] = tile.first_value + i - places[i];
    data.places = places;
  }

  int begin = 0;
  const auto run_up_to = [&](int end) {
    for (; begin < end; begin += Strip::kCapacity)
      body_.loop(data, begin, lesser(begin + Strip::kCapacity, end));
  };
  for (const RowPart& part : left_out) {
    const auto first = static_cast<int>(part.first_value - tile.first_value);
    run_up_to(first);
    begin = first + part.values;
  }
  run_up_to(tile.values);
  return static_cast<const std::byte*>(pointers[tracks - 1]);
}

void TileUpdate::fold(const Tile& tile, const std::byte* contributions,
                      std::vector<RowPart>* long_parts) const {
  const Folder& folder = body_.folders[0];
  const int track = body_.source->operands;
  const int64_t step = view_.steps(update::kRowSteps)[track];
  std::array<uint64_t, kRowsPerBatch> storage;  // NOLINT(*-member-init)
  auto* states = reinterpret_cast<std::byte*>(storage.data());
  for_each_piece(
      task_rows_.rows, tile,
      [&](const RowBatch& batch) {
        folder.loops.fold_rows(0, contributions, batch, states);
        folder.store(view_, 0, {origins_.positions[track] + batch.first_row * step, step}, -1,
                     states, batch.count);
      },
      [&](int64_t row, Extent extent, int64_t index, int length) {
        const int64_t first = extent.start + index;
        folder.loops.fold_chunk(0, contributions + (first - tile.first_value) * folder.bytes,
                                length, 0, states);
        folder.store(view_, 0, {}, first_slot(extent) + index / kChunk, states, 1);
        if (long_parts == nullptr) return;
        if (long_parts->empty() || long_parts->back().row != row)
          long_parts->push_back({row, first, 0});
        long_parts->back().values += length;
      });
}

}  // namespace serried::cpu
