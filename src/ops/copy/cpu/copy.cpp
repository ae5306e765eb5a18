// The copy engine on the CPU.
#include <memory>

#include "ops/copy/copy.h"
#include "ops/copy/cpu/mover.h"
#include "ops/copy/tuning.h"
#include "ops/offsets/back_ends.h"
#include "rows/cpu/spans.h"

namespace serried::cpu {
namespace {

/// Calls `use` with matrices that make up the elements of `row` from `first` up to `end`.
template <class Use>
void for_each_matrix(const CopyRow& row, int64_t first, int64_t end, const void* table,
                     Ends element_bytes, Use use) {
  if (first >= end) return;
  if (row.route.count == 0)
    return use({row.start + element_bytes * first, 1, {}, end - first, element_bytes});
  const CopyAxis* axes = static_cast<const CopyAxis*>(table) + row.route.first;
  if (row.route.count == 1)
    return use({row.start + axes[0].step * first, 1, {}, end - first, axes[0].step});

  const int64_t width = axes[0].size.value;
  while (first < end) {
    const int64_t outer = axes[0].size.divide(first);
    const int64_t columns = std::min(end, (outer + 1) * width) - first;
    int64_t rows = columns == width ? axes[0].size.divide(end - first) : 1;
    if (row.route.count > 2) rows = std::min(rows, axes[1].size.value - outer % axes[1].size.value);
    use({row.start + row.route.offset(table, first), rows, axes[1].step, columns, axes[0].step});
    first += rows * columns;
  }
}

template <class Layout>
void copy_row_tile(const Layout& layout, const CopyView& view, int64_t begin, int64_t end,
                   const Mover& mover) {
  const Ends bytes = mover.element_bytes();
  const RowCursor first = layout.locate(view, begin, SerialProbe{});
  const RowCursor last = layout.locate(view, end - 1, SerialProbe{});
  const int rows = rows_between(first, last, view.tiling);
  for (int i = 0; i < rows; ++i) {
    if constexpr (kSame<Layout, Repacking>) {
      if (layout.sources.data != nullptr && i + kPickedRowsAhead < rows) {
        const CopyRow later = layout.row(view, first, last, i + kPickedRowsAhead);
        prefetch_entry(pointer_to(later.start.from),
                       lesser<int64_t>(later.length * bytes.from, kPickedBytesAhead));
      }
    }
    const CopyRow row = layout.row(view, first, last, i);
    const int64_t from = row.cut(begin, static_cast<int>(bytes.to));
    const int64_t to = row.cut(end, static_cast<int>(bytes.to));
    for_each_matrix(row, from, std::min(to, row.length), view.table, bytes,
                    [&](const Matrix& matrix) { mover.move(matrix, row.member); });
    for_each_matrix(row, std::max(from, row.length), to, view.table, bytes,
                    [&](const Matrix& matrix) { mover.fill(matrix); });
  }
}

/// The tile passes through a buffer. In place, rows that lie a power of 2 apart would evict each
/// other from the cache before all their parts were done.
void copy_panel_tile(const PanelTile& tile, const CopyStep& step, const CopyCall& call,
                     bool streams) {
  thread_local Buffer buffer;
  const DType whole_dtype = tile.joins ? step.to : step.from;
  const int whole_bytes = info(whole_dtype).bytes;
  const int part_bytes = info(tile.joins ? step.from : step.to).bytes;
  const int64_t staged = address_of(buffer.reserve(kCopyTuning.panel_bytes));
  const int64_t pitch = tile.column_count * whole_bytes;
  const auto oriented = [&](int64_t nearer_whole, int64_t nearer_parts) {
    return tile.joins ? Ends{nearer_parts, nearer_whole} : Ends{nearer_whole, nearer_parts};
  };
  const auto move_whole = [&] {
    const CopyCall plain{};
    Mover(whole_dtype, whole_dtype, plain, streams && tile.joins)
        .move({oriented(tile.whole, staged),
               tile.rows,
               oriented(tile.row_step, pitch),
               tile.column_count,
               {whole_bytes, whole_bytes}},
              0);
  };

  if (!tile.joins) move_whole();
  const Mover mover(step.from, step.to, call, false);
  for (int column = 0; column < tile.column_count; column += tile.columns[column].width) {
    const PanelColumn& part = tile.columns[column];
    mover.move(
        {oriented(staged + column * whole_bytes, tile.part_address(part, part_bytes)), tile.rows,
         oriented(pitch, part.width * part_bytes), part.width, mover.element_bytes()},
        tile.member);
  }
  if (tile.joins) move_whole();
}

void find_joined_offsets(const RowJoin& join, const void* table, const Context& context) {
  const IndexArray lengths = join.segment_lengths();
  for_each_span(join.segments.count, context, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) lengths.set(i, join.source(table, i).length);
  });
  offsets_from_lengths(Counts::listed(lengths, join.segments.count), join.segments.offsets,
                       context);
  for_each_span(join.to.rows.count + 1, context, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) join.to.rows.offsets.set(i, join.result_offset(table, i));
  });
}

/// Whether it scales each of many short rows of a contiguous Ragged, which keeps its offsets.
bool scales_short_rows(const Repacking& layout, const CopyCall& call) {
  const Rows& rows = layout.to.rows;
  return call.scaled && call.scales.data != nullptr && rows.offsets.data != nullptr &&
         layout.from.rows.offsets.data == rows.offsets.data && layout.features == 1 &&
         layout.route.count == 0 && occupied(rows).length < rows.count * kShortScaledRow;
}

void scale_short_rows(const Repacking& layout, const Mover& mover, const Context& context) {
  const Rows& rows = layout.to.rows;
  const Ends origin{layout.from.address, layout.to.address};
  const Ends bytes = mover.element_bytes();
  const Extent tiles = occupied_tiles(rows, kScaledRowTiling);
  parallel_for(tiles.length, context.threads, [&](int64_t i) {
    const Tile tile = find_tile(rows, kScaledRowTiling, tiles.start + i);
    mover.scale_rows(rows, tile, origin + bytes * tile.first_value);
  });
  if (!layout.fills) return;
  const int64_t end = rows.start(rows.count);
  for (const Extent outside : {Extent{0, rows.start(0)}, Extent{end, rows.values - end}})
    mover.fill({origin + bytes * outside.start, 1, {}, outside.length, bytes});
}

/// The part of a step's path that has anything to write.
template <class Layout>
Extent busy_path(const Layout& layout, const CopyStep& step) {
  if constexpr (kSame<Layout, Repacking>) {
    const Extent places = occupied(layout.to.rows);
    if (!layout.fills) {
      return {places.start * layout.features,
              step.tiling.position(layout.to.rows.count + 1, places.length * layout.features)};
    }
  } else if constexpr (kSame<Layout, RowJoin>) {
    const Rows& segments = layout.segments;
    return {0, step.tiling.position(segments.count, occupied(segments).length * layout.features)};
  }
  return {0, step.path_length};
}

}  // namespace

void copy(const CopyProblem& problem, const Context& context) {
  std::unique_ptr<int64_t[]> segment_starts;
  for (const CopyStep& step : problem.plan.steps) {
    const CopyView view{problem.plan.table.bytes.data(), problem.call.origin, step.tiling};
    const auto run = [&]<class Layout>(Layout layout) {
      if constexpr (kSame<Layout, RowJoin>) {
        const bool first = segment_starts == nullptr;
        if (first)
          segment_starts = std::make_unique_for_overwrite<int64_t[]>(layout.segments.count + 1);
        layout.keep_starts_in(segment_starts.get());
        if (first) find_joined_offsets(layout, view.table, context);
      }
      const Extent path = busy_path(layout, step);
      const Extent row_tiles = spans_over(
          path.start, std::min(path.start + path.length, step.path_length), step.tiling.size);
      const bool streams =
          path.length * info(step.to).bytes + step.panels.tiles * kCopyTuning.panel_bytes >=
          kLeastStreamedCopyBytes;
      const Mover mover(step.from, step.to, problem.call, streams);
      if constexpr (kSame<Layout, Repacking>) {
        if (scales_short_rows(layout, problem.call))
          return scale_short_rows(layout, mover, context);
      }
      parallel_for(step.panels.tiles + row_tiles.length, context.threads, [&](int64_t tile) {
        if (tile < step.panels.tiles) {
          copy_panel_tile(step.panels.tile(view, tile, SerialProbe{}), step, problem.call, streams);
        } else {
          const int64_t begin = (row_tiles.start + tile - step.panels.tiles) * step.tiling.size;
          copy_row_tile(layout, view, begin, std::min(begin + step.tiling.size, step.path_length),
                        mover);
        }
        if (streams) finish_streaming();
      });
    };
    std::visit(run, step.layout);
  }
}

}  // namespace serried::cpu
