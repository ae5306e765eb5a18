// Deals a panel's columns out to its teams: short rows, and the segments of longer ones. So the end
// of a row costs no work for each value.
#pragma once

#include "ops/scan/cuda/look_back.cuh"
#include "ops/scan/cuda/panel.cuh"

namespace serried::cuda {

/// A row past kScanGroup, or one chunk of it.
struct ColumnPiece {
  int16_t begin;
  int16_t length;
  int16_t segments;
  int16_t first_segment;
  int16_t long_number;  ///< Among the pieces of rows that have several, or else -1.
  bool by_lanes;        ///< Whether a segment is every kScanGroup-th place.

  [[nodiscard]] bool is_long() const { return long_number >= 0; }

  /// `i` counts among the tile's segments.
  [[nodiscard]] Column segment(int i) const {
    const int first = (i - first_segment) * kScanGroup;
    return {begin + first, lesser(length - first, kScanGroup)};
  }
  [[nodiscard]] Column lane(int i) const {
    const int first = i - first_segment;
    return {begin + first, ceil_div(length - first, kScanGroup), kScanGroup};
  }
};

/// `kSorts` lists short rows by their length, which pays where a step is as long as an `exp`.
template <class Panel, bool kSorts = false>
class ColumnPlan {
 public:
  // Rows of 33 values make the most of each, after the end of a row in lanes, whose kScanGroup
  // places are a segment each.
  static constexpr int kMostPieces = Panel::kPlaces / (kScanGroup + 1) + 2;
  static constexpr int kMostSegments =
      kScanGroup + 2 * (Panel::kPlaces - kScanGroup) / (kScanGroup + 1);
  static constexpr int kMostLong = 2 * Panel::kPlaces / kChunk + 1;

  Queue<ColumnPiece, kMostPieces> pieces;
  Queue<LongPiece, kMostLong> long_pieces;

  /// With bad offsets, rows could overlap, and the lists may be incomplete.
  [[nodiscard]] bool is_sound() const { return faults_ == 0; }

  /// Needs a barrier before fill().
  void clear() {
    if (thread_index() != 0) return;
    pieces.pushed = segments_.pushed = long_pieces.pushed = faults_ = 0;
    if (kSorts) lower_rows_.pushed = upper_rows_.pushed = 0;
  }

  /// Rows past `longest_segmented` go by lanes. Needs a barrier before the plan is read.
  void fill(const ScanArguments& arguments, const Tile& tile, int64_t longest_segmented) {
#pragma unroll 1
    for (int i = thread_index() - (tile.first_row > 0 ? 1 : 0); i < tile.rows; i += kBlockThreads) {
      const Extent row = signed_extent(arguments.layout.rows, tile.first_row + i);
      bool fits = row.length >= 0;
      if (row.length > kScanGroup) {
        tile.for_each_chunk(row, [&](int64_t index, int length) {
          fits &= add({tile.first_row + i, row, static_cast<uint32_t>(index / kChunk),
                       static_cast<int>(row.start + index - tile.first_value), length},
                      row.length > longest_segmented);
        });
      } else if (kSorts && i >= 0 && row.length > kTinyColumn) {
        const auto number = static_cast<int16_t>(i);
        fits =
            (row.length > kLowerColumn ? upper_rows_.push(number) : lower_rows_.push(number)) >= 0;
      }
      if (fits) continue;
      atomicAdd(&faults_, 1);
      report_bad_offsets(arguments);
    }
  }

  /// Calls `visit(piece, number of the segment in the tile)`.
  template <class Visit>
  void for_own_segments(Visit visit) const {
#pragma unroll 1
    for (int i = Panel::team(); i < segments_.pushed; i += Panel::kTeams)
      visit(pieces.items[segments_.items[i]], i);
  }

  /// Calls `visit(column)` for rows of up to a segment. The last teams start, as the first have
  /// the segments. Listed rows come first, and the others are taken where they stand.
  template <class Visit>
  void for_own_short_rows(const DirectedRows& rows, const Tile& tile, Visit visit) const {
    const int listed = kSorts ? upper_rows_.pushed + lower_rows_.pushed : 0;
#pragma unroll 1
    for (int job = Panel::kTeams - 1 - Panel::team(); job < listed + tile.rows;
         job += Panel::kTeams) {
      const int lower = job - upper_rows_.pushed;
      const bool is_listed = kSorts && job < listed;
      const int i = !is_listed  ? job - listed
                    : lower < 0 ? upper_rows_.items[job]
                                : lower_rows_.items[lower];
      const Extent row = rows.extent(tile.first_row + i);
      const TileExtent places = tile.clip(row);
      if (places.length > 0 && (is_listed || row.length <= (kSorts ? kTinyColumn : kScanGroup)))
        visit(Column{places.begin, places.length});
    }
  }

  /// Calls `visit(piece, feature in the panel)`, with a thread for each.
  template <class Visit>
  void for_own_lines(const Panel& panel, Visit visit) const {
    const int feature = thread_index() % Panel::kWidth;
#pragma unroll 1
    for (int i = thread_index() / Panel::kWidth; i < pieces.pushed && feature < panel.features();
         i += kBlockThreads / Panel::kWidth)
      visit(pieces.items[i], feature);
  }

  /// Calls `visit(number of a long piece, feature in the panel)`, with a warp for each.
  template <class Visit>
  void for_own_long_lines(const Panel& panel, Visit visit) const {
#pragma unroll 1
    for (int job = agreed_warp(); job < long_pieces.pushed * Panel::kWidth;
         job += kBlockThreads / kWarp) {
      if (job % Panel::kWidth < panel.features()) visit(job / Panel::kWidth, job % Panel::kWidth);
    }
  }

 private:
  /// The numbers of rows that have more than `kPassed` places.
  template <int kPassed>
  using RowList =
      Queue<int16_t, kSorts ? column_tiling(Panel::kPlaceBytes).size / (kPassed + 2) + 1 : 1>;

  bool add(const LongPiece& piece, bool by_lanes) {
    const int count =
        by_lanes ? lesser(piece.length, kScanGroup) : ceil_div(piece.length, kScanGroup);
    const auto own = static_cast<int16_t>(pieces.push({}));
    if (own < 0) return false;
    const int first = segments_.push(count, [&](int) { return own; });
    const bool is_long = piece.row.length > kChunk;
    const int long_number = is_long ? long_pieces.push(piece) : -1;
    pieces.items[own] = {static_cast<int16_t>(piece.begin), static_cast<int16_t>(piece.length),
                         static_cast<int16_t>(count),       static_cast<int16_t>(first),
                         static_cast<int16_t>(long_number), by_lanes};
    return first >= 0 && first + count <= kMostSegments && is_long == (long_number >= 0);
  }

  Queue<int16_t, kMostSegments> segments_;  ///< The number of each one's piece.
  RowList<kTinyColumn> lower_rows_;
  RowList<kLowerColumn> upper_rows_;
  int faults_;
};

/// Calls `work(panel)` for the block's tile, with its values loaded and its plan filled. Each
/// `load_more(panel)` runs while they arrive.
template <class Panel, bool kSorts, class Work, class... Load>
void with_panel(const ScanArguments& arguments, ColumnPlan<Panel, kSorts>& plan,
                int64_t longest_segmented, Work work, Load... load_more) {
  await_previous_kernel();
  plan.clear();
  const uint32_t ticket = draw_ticket(arguments);
  Tile rest = scan_tile(arguments, ticket / arguments.panels);
  prefetch_tile(arguments, ticket + kScanTilesAhead);
#pragma unroll 1
  while (true) {
    // If the last row does not fit, it goes first: later tiles may wait for it, but it never waits.
    Tile tile = rest;
    const bool splits = rest.values > Panel::kPlaces && rest.rows > 0;
    if (splits) {
      --rest.rows;
      const int64_t start = arguments.layout.rows.start(rest.first_row + rest.rows);
      rest.values = static_cast<int>(clamped<int64_t>(start - rest.first_value, 0, Panel::kPlaces));
      // A row that starts outside the tile could wait, before the bad offsets among the rest are
      // seen.
      if (rest.first_value + rest.values != start) report_bad_offsets(arguments);
      tile.first_row += rest.rows;
      tile.first_value += rest.values;
      tile.rows = 1;
      tile.values -= rest.values;
    }
    tile.values = lesser(tile.values, Panel::kPlaces);

    const Panel panel(arguments.layout, tile, ticket % arguments.panels);
    panel.start_load();
    (load_more(panel), ...);
    plan.fill(arguments, tile, longest_segmented);
    Panel::await_load();
    if (tile.values > 0 && plan.is_sound()) work(panel);
    if (!splits) return;
    __syncthreads();
    plan.clear();
    __syncthreads();
  }
}

}  // namespace serried::cuda
