#include "ops/scan/cpu/tile.h"

#include <algorithm>

#include "base/table.h"
#include "ops/scan/tuning.h"
#include "scalar/cast.h"

namespace serried::cpu {
namespace {

constexpr CopyCall kPlainCall{};

}  // namespace

bool ScanPanel::suits(const ScanLayout& layout) {
  return layout.features >= kLeastScanPanelFeatures && layout.in.source.has_adjacent_features() &&
         layout.out.source.has_adjacent_features();
}

void ScanPanel::start(const ScanLayout& layout, DType work, int64_t first, int64_t width,
                      int64_t places) {
  layout_ = &layout;
  work_ = work;
  first_ = first;
  width_ = width;
  // An odd number of cache lines, so that the features do not evict each other.
  pitch_ = (ceil_div<int64_t>(places * info(work).bytes, kCacheLineBytes) | 1) * kCacheLineBytes;
  memory_ = buffer_.reserve((width + 1) * pitch_);
}

void ScanPanel::load(Stretch run, int64_t count, int64_t at) const {
  const Mover mover(layout_->in.source.dtype, work_, kPlainCall, false);
  const Ends bytes = mover.element_bytes();
  mover.move({{run.address, address_of(values(first_)) + at * bytes.to},
              count,
              {run.step, bytes.to},
              width_,
              {bytes.from, pitch_}},
             0);
}

void ScanPanel::store(Stretch run, int64_t count, int64_t at) const {
  const Mover mover(work_, layout_->out.source.dtype, kPlainCall, false);
  const Ends bytes = mover.element_bytes();
  mover.move({{address_of(results(first_)) + at * bytes.from, run.address},
              count,
              {bytes.from, run.step},
              width_,
              {pitch_, bytes.to}},
             0);
}

void ScanTile::plan(const ScanLayout& layout, DType work, Tiling tiling, int64_t index,
                    bool long_only) {
  const DirectedRows& rows = layout.rows;
  layout_ = &layout;
  work_bytes_ = info(work).bytes;
  work_ = work;
  long_only_ = long_only;
  in_panel_ = ScanPanel::suits(layout);
  gather_ = gather_loop(layout.in.source.dtype, work);
  cast_ = cast_loop(work, layout.out.source.dtype);
  tile_ = find_tile(rows, tiling, index);
  short_rows = {};
  long_pieces.clear();
  if (tile_.first_row > 0) add_long_row(tile_.first_row - 1);
  long_only ? list_long_rows() : list_rows();
}

void ScanTile::add_long_row(int64_t row) {
  const Extent extent = layout_->rows.extent(row);
  if (extent.length <= kChunk || (long_only_ && holds(extent))) return;
  tile_.for_each_chunk(extent, [&](int64_t index, int length) {
    const auto begin = static_cast<int>(extent.start + index - tile_.first_value);
    long_pieces.push_back({row, extent, index / kChunk, {begin, length}});
  });
}

void ScanTile::list_rows() {
  if (std::ssize(extents_) < tile_.rows) {
    extents_.resize(tile_.rows);
    short_row_numbers_.resize(tile_.rows);
  }
  // These are copies, so that the compiler knows that the stores below do not change them.
  const DirectedRows rows = layout_->rows;
  const Tile tile = tile_;
  TileExtent* extents = extents_.data();
  int* numbers = short_row_numbers_.data();
  std::size_t count = 0;
  int covered = 0;
  // Bad offsets may go back, and such a row loses what others have.
  const auto add_if_short = [&](int i, int begin, int end) {
    covered = greater(end, covered);
    if (covered - begin > kChunk) return false;
    extents[count] = {begin, covered - begin};
    numbers[count] = i;
    count += covered > begin ? 1 : 0;  // no branch, as empty rows come at random
    return true;
  };
  const auto add_extent_if_short = [&](int i, TileExtent in_tile) {
    return add_if_short(i, greater(in_tile.begin, covered), in_tile.begin + in_tile.length);
  };
  const int inner = rows.reverse ? 0 : greater(tile.rows - 1, 0);
  const auto add_inner_rows = [&](auto add) {
    for (int i = 0; i < inner; ++i) {
      while (i < inner && add(i)) ++i;  // with no call in it, this loop keeps its registers
      if (i < inner) add_long_row(tile.first_row + i);
    }
  };
  InnerRows(rows.rows, tile).visit([&](auto extent_of) {
    if (rows.rows.offsets.data == nullptr)
      return add_inner_rows([&](int i) { return add_extent_if_short(i, extent_of(i)); });
    // A packed row begins where the one before it ends.
    if (inner > 0) covered = extent_of(0).begin;
    add_inner_rows([&](int i) { return add_if_short(i, covered, extent_of(i + 1).begin); });
  });
  for (int i = inner; i < tile.rows; ++i) {
    const Extent extent = rows.extent(tile.first_row + i);
    if (extent.length > kChunk || !add_extent_if_short(i, tile.clip(extent)))
      add_long_row(tile.first_row + i);
  }
  short_rows = {extents, count};
}

void ScanTile::list_long_rows() {
  constexpr int64_t kTogether = 32;
  const DirectedRows& rows = layout_->rows;
  const int64_t end = tile_.first_row + tile_.rows;
  for (int64_t first = tile_.first_row; first < end; first += kTogether) {
    const int64_t last = lesser(first + kTogether, end);
    if (rows.start(last) - rows.start(first) <= kChunk) continue;
    for (int64_t row = first; row < last; ++row) add_long_row(row);
  }
}

template <class Visit>
void ScanTile::for_each_run(const RowMemory& memory, int64_t feature, Visit visit) const {
  const DirectedRows& rows = layout_->rows;
  if (memory.packed && !long_only_)
    return visit(memory.from_place(rows, tile_.first_value, feature), tile_.values, 0);
  const auto visit_piece = [&](int64_t row, Extent extent, int64_t first, TileExtent in_tile) {
    for_each_stretch(rows, memory, row, extent, first, in_tile.length, feature,
                     [&](Stretch run, int64_t count, int64_t index) {
                       visit(run, count, in_tile.begin + index - first);
                     });
  };
  for (std::size_t i = 0; i < short_rows.size(); ++i)
    visit_piece(tile_.first_row + short_row_numbers_[i], {0, short_rows[i].length}, 0,
                short_rows[i]);
  for (const LongPiece& piece : long_pieces)
    visit_piece(piece.row, piece.extent, piece.chunk * kChunk, piece.in_tile);
}

std::byte* ScanTile::reserve(Buffer& buffer) const {
  return buffer.reserve((greater(tile_.values, kChunk) + kPieceOverrun) * sizeof(uint64_t));
}

void ScanTile::gather(Stretch from, int64_t count, std::byte* to) const {
  gather_(pointer_to<void>(from.address), from.step / layout_->in.bytes, count, to);
}

void ScanTile::start_features(int64_t first, int64_t width) {
  if (!in_panel_) return;
  panel_.start(*layout_, work_, first, width, tile_.values + kPieceOverrun);
  for_each_run(layout_->in, first,
               [&](Stretch run, int64_t count, int64_t at) { panel_.load(run, count, at); });
}

void ScanTile::finish_features(int64_t first) const {
  if (!in_panel_ || long_only_) return;
  for_each_run(layout_->out, first,
               [&](Stretch run, int64_t count, int64_t at) { panel_.store(run, count, at); });
}

const std::byte* ScanTile::read(int64_t feature) {
  if (in_panel_) return panel_.values(feature);
  const RowMemory& in = layout_->in;
  const Stretch all = in.from_place(layout_->rows, tile_.first_value, feature);
  if (in.packed && in.source.dtype == work_ && all.step == work_bytes_ &&
      in.source.data != layout_->out.source.data &&
      tile_.first_value + tile_.values + kPieceOverrun <= layout_->rows.start(layout_->rows.count))
    return pointer_to<std::byte>(all.address);
  std::byte* values = reserve(values_);
  for_each_run(layout_->in, feature, [&](Stretch run, int64_t count, int64_t at) {
    gather(run, count, values + at * work_bytes_);
  });
  return values;
}

const std::byte* ScanTile::read(const LongPiece& piece, int64_t feature) {
  if (in_panel_) return panel_.values(feature) + piece.in_tile.begin * work_bytes_;
  std::byte* values = reserve(values_);
  const std::byte* found = values;
  const int64_t first = piece.chunk * kChunk;
  for_each_stretch(
      layout_->rows, layout_->in, piece.row, piece.extent, first, piece.in_tile.length, feature,
      [&](Stretch run, int64_t count, int64_t index) {
        if (count == kChunk && run.step == work_bytes_ && layout_->in.source.dtype == work_) {
          found = pointer_to<std::byte>(run.address);
        } else {
          gather(run, count, values + (index - first) * work_bytes_);
        }
      });
  return found;
}

ScanTile::Results ScanTile::results(int64_t feature) {
  if (in_panel_) return {nullptr, panel_.results(feature), 0};
  const RowMemory& out = layout_->out;
  const Stretch all = out.from_place(layout_->rows, tile_.first_value, feature);
  if (!out.packed || out.source.dtype != work_ || all.step != work_bytes_)
    return {nullptr, reserve(results_), 0};
  // What a piece writes past its end must stay in the tile. A whole chunk of a long row writes
  // nothing there.
  int split = tile_.values;
  const auto keep_inside = [&](TileExtent piece) {
    if (piece.begin + piece.length + kPieceOverrun > tile_.values)
      split = lesser(split, piece.begin);
  };
  std::ranges::for_each(short_rows.last(lesser<std::size_t>(short_rows.size(), kPieceOverrun)),
                        keep_inside);
  for (const LongPiece& piece : long_pieces) {
    if (piece.in_tile.length < kChunk) keep_inside(piece.in_tile);
  }
  return {pointer_to<std::byte>(all.address), reserve(results_), split};
}

void ScanTile::write(const Results& results, int64_t feature) {
  if (in_panel_) return;
  const RowMemory& out = layout_->out;
  std::byte* converted = reserve(converted_);
  const std::byte* values = results.buffered;
  for_each_run(out, feature, [&](Stretch run, int64_t count, int64_t at) {
    run.address += results.split * run.step;
    count -= results.split;
    at += results.split;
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
