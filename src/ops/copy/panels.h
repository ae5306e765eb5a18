// Panel tiles, for copies whose two sides run along different axes. One side is a `whole` matrix
// with adjacent columns. On the other, each `part` of a few columns is a contiguous matrix of its
// own. That is a join or split of narrow columns and, with parts of one column, a transpose.
#pragma once

#include "ops/copy/rules.h"

namespace serried {

/// Divides by multiplying, where dividend times divisor is below 2^31.
struct SmallDivisor {
  uint32_t multiplier;

  static SmallDivisor of(int value) { return {0x7fffffffU / value + 1}; }

  [[nodiscard]] int divide(int n) const {
    return static_cast<int>(uint64_t{2U * n} * multiplier >> 32);
  }
};

/// The part that a column belongs to.
struct alignas(16) PanelColumn {
  int64_t address;
  SmallDivisor by_width;
  uint16_t width;
  uint16_t first;  ///< The part's first column in the slab.
};

/// Adjacent columns of the whole.
struct Slab {
  int64_t address;
  int first_column;
  int columns;
};

/// Slabs of the same height, cut into bands of rows. Tiles are numbered across slabs first.
struct Panel {
  int64_t first_tile;
  int64_t rows;
  int64_t row_step;
  Divisor bands;
  Divisor slabs;
  int first_slab;
  int band_shift;  ///< A band has 2^band_shift rows.
  Route route;     ///< To each matrix, if there are several.
  int member;
  bool joins;  ///< The parts are the source.
};

struct PanelTile {
  int64_t whole;  ///< The address of its first element.
  int64_t row_step;
  const PanelColumn* columns;
  int64_t part_origin;
  int64_t first_row;
  int column_count;
  int rows;
  int band_shift;
  int member;
  bool joins;

  /// Where the tile's rows of a part start.
  [[nodiscard]] int64_t part_address(const PanelColumn& part, int element_bytes) const {
    return part_origin + part.address + first_row * part.width * element_bytes;
  }
};

struct Panels {
  TableArray<Panel> panels;
  TableArray<Slab> slabs;
  TableArray<PanelColumn> columns;
  int64_t count;
  int64_t tiles;

  template <class Probe>
  [[nodiscard]] PanelTile tile(const CopyView& view, int64_t index, Probe probe) const {
    const Panel* all = panels.in(view.table);
    const Panel& panel =
        all[last_started(count, index, probe, [&](int64_t i) { return all[i].first_tile; })];
    // Takes the fastest-running number off `index`.
    index -= panel.first_tile;
    const auto take = [&](const Divisor& size) {
      const int64_t before = index;
      index = size.quotient(index);
      return before - index * size.value;
    };
    const Slab slab = slabs.in(view.table)[panel.first_slab + take(panel.slabs)];
    const int64_t first_row = take(panel.bands) << panel.band_shift;
    const Ends origin = view.origin + panel.route.offset(view.table, index);
    return {(panel.joins ? origin.to : origin.from) + slab.address + first_row * panel.row_step,
            panel.row_step,
            columns.in(view.table) + slab.first_column,
            panel.joins ? origin.from : origin.to,
            first_row,
            slab.columns,
            static_cast<int>(lesser(panel.rows - first_row, int64_t{1} << panel.band_shift)),
            panel.band_shift,
            panel.member,
            panel.joins};
  }
};

/// How a GPU lays a tile of the whole out in shared memory. Each row keeps its distance from a
/// 16-byte boundary, so that it moves in vectors. Neighbouring threads of a column are a `group` of
/// rows apart. Where that would put them in the same banks, a `gap` follows each group.
struct PanelStaging {
  static constexpr int kVector = 16;

  int pitch;
  int group;
  int gap;

  PanelStaging(int row_bytes, int64_t row_step, int part_element_bytes)
      : pitch(row_bytes + static_cast<int>((row_step - row_bytes) & (kVector - 1))),
        group(kVector / part_element_bytes),
        gap(group * pitch % (2 * kVector) == 0 ? kVector : 0) {}

  [[nodiscard]] int row_offset(int row) const {
    return row * pitch + static_cast<int>(static_cast<uint32_t>(row) / group) * gap;
  }
  [[nodiscard]] int bytes(int rows) const { return kVector + row_offset(rows); }
};

}  // namespace serried
