#include "cpu/scan_tile.h"

#include "cpu/softmax_loops.h"
#include "cpu/stretches.h"
#include "rules/cast.h"

namespace serried::cpu {

void ScanTile::plan(const ScanLayout& layout, DType work, Tiling tiling, int64_t index,
                    bool long_only) {
  const DirectedRows& rows = layout.rows;
  layout_ = &layout;
  work_bytes_ = info(work).bytes;
  converts_ = work != layout.in.source.dtype;
  gather_ = gather_loop(layout.in.source.dtype, work);
  cast_ = cast_loop(work, layout.out.source.dtype);
  const auto cut = [&](int64_t at) {
    return find_cut(rows, tiling, at * tiling.size, SerialProbe{});
  };
  tile_ = Tile(cut(index), cut(index + 1), tiling);
  short_rows.clear();
  short_row_numbers_.clear();
  long_pieces.clear();

  const int64_t end = tile_.first_row + tile_.rows;
  const bool numbered = !layout.in.packed || !layout.out.packed;
  constexpr int64_t kSkipped = 32;
  for (int64_t row = greater(tile_.first_row - 1, 0L); row < end; ++row) {
    if (long_only && row + kSkipped <= end &&
        rows.start(row + kSkipped) - rows.start(row) <= kChunk) {
      row += kSkipped - 1;
      continue;
    }
    const Extent extent = rows.extent(row);
    if (extent.length > kChunk) {
      add_row(row, extent);
    } else if (const Place place = tile_.place(extent); place.length > 0 && !long_only) {
      short_rows.push_back(place);
      if (numbered) short_row_numbers_.push_back(row);
    }
  }
}

void ScanTile::add_row(int64_t row, Extent extent) {
  tile_.for_each_chunk(extent, [&](int64_t index, int length) {
    long_pieces.push_back({row,
                           extent,
                           index / kChunk,
                           {static_cast<int>(extent.start + index - tile_.first_value), length}});
  });
}

template <class Visit>
void ScanTile::for_each_run(const RowMemory& memory, int64_t feature, Visit visit) const {
  const DirectedRows& rows = layout_->rows;
  if (memory.packed)
    return visit(memory.from_place(rows, tile_.first_value, feature), tile_.values, 0);
  const auto visit_piece = [&](int64_t row, Extent extent, int64_t first, Place place) {
    for_each_stretch(rows, memory, row, extent, first, place.length, feature,
                     [&](Stretch run, int64_t count, int64_t index) {
                       visit(run, count, place.begin + index - first);
                     });
  };
  for (std::size_t i = 0; i < short_rows.size(); ++i)
    visit_piece(short_row_numbers_[i], {0, short_rows[i].length}, 0, short_rows[i]);
  for (const LongPiece& piece : long_pieces)
    visit_piece(piece.row, piece.extent, piece.chunk * kChunk, piece.place);
}

std::byte* ScanTile::room(Buffer& buffer) const {
  return buffer.reserve((greater(tile_.values, kChunk) + kPieceOverrun) * sizeof(uint64_t));
}

void ScanTile::gather(Stretch from, int64_t count, std::byte* to) const {
  gather_(pointer_to<void>(from.address), from.step / layout_->in.bytes, count, to);
}

const std::byte* ScanTile::read(int64_t feature) {
  std::byte* values = room(values_);
  for_each_run(layout_->in, feature, [&](Stretch run, int64_t count, int64_t at) {
    gather(run, count, values + at * work_bytes_);
  });
  return values;
}

const std::byte* ScanTile::read(const LongPiece& piece, int64_t feature) {
  std::byte* values = room(values_);
  const std::byte* found = values;
  const int64_t first = piece.chunk * kChunk;
  for_each_stretch(layout_->rows, layout_->in, piece.row, piece.extent, first, piece.place.length,
                   feature, [&](Stretch run, int64_t count, int64_t index) {
                     if (count == kChunk && run.step == work_bytes_ && !converts_) {
                       found = pointer_to<std::byte>(run.address);
                     } else {
                       gather(run, count, values + (index - first) * work_bytes_);
                     }
                   });
  return found;
}

std::byte* ScanTile::results() { return room(results_); }

void ScanTile::write(int64_t feature) {
  const RowMemory& out = layout_->out;
  std::byte* converted = room(converted_);
  const std::byte* values = results();
  for_each_run(out, feature, [&](Stretch run, int64_t count, int64_t at) {
    const bool adjacent = run.step == out.bytes;
    cast_(values + at * work_bytes_, count,
          adjacent ? pointer_to<std::byte>(run.address) : converted, 1, Rounding::nearest);
    if (adjacent) return;
    visit_bits(out.source.dtype, [&]<class Bits>(Bits) {
      for (int64_t i = 0; i < count; ++i)
        *pointer_to<Bits>(run.address + i * run.step) = reinterpret_cast<Bits*>(converted)[i];
    });
  });
}

}  // namespace serried::cpu
