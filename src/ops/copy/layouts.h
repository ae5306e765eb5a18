// The three ways in which a copy knows its rows. In each, `locate` finds the row at a position of
// the path, and `row` describes the i-th row between two that were located.
#pragma once

#include "ops/copy/rules.h"

namespace serried {

/// One or more rows of the same length, from one tensor to another.
struct CopyEntry {
  int64_t position;
  int64_t first_row;
  Ends start;
  int64_t length;
  Route route;  ///< To each element of the one row if `walked`, else to each row.
  int member;
  bool walked;
};

/// Rows that the host knows.
struct EntryList {
  TableArray<CopyEntry> entries;
  int64_t count;

  template <class Probe>
  [[nodiscard]] RowCursor locate(const CopyView& view, int64_t position, Probe probe) const {
    const CopyEntry* all = entries.in(view.table);
    const int64_t at =
        last_started(count, position, probe, [&](int64_t i) { return all[i].position; });
    const CopyEntry& entry = all[at];
    if (entry.walked || entry.route.count == 0) return {entry.first_row, at};
    const int64_t span = entry.length + view.tiling.row_weight;
    return {entry.first_row + (position - entry.position) / span, at};
  }

  [[nodiscard]] CopyRow row(const CopyView& view, RowCursor first, RowCursor last, int i) const {
    // Each entry has a row at least, so there is nothing to search where each has just one.
    const int64_t row = first.row + i;
    const int64_t low = greater(first.entry, last.entry - (last.row - row));
    const int64_t high = lesser(last.entry, first.entry + i);
    const CopyEntry* candidates = entries.in(view.table) + low;
    const CopyEntry entry = candidates[last_started(
        high - low + 1, row, SerialProbe{}, [&](int64_t j) { return candidates[j].first_row; })];

    const int64_t index = row - entry.first_row;
    const Route to_row = entry.walked ? Route{} : entry.route;
    return {entry.position + index * (entry.length + view.tiling.row_weight),
            view.origin + entry.start + to_row.offset(view.table, index),
            entry.length,
            entry.length,
            entry.walked ? entry.route : Route{},
            entry.member};
  }
};

/// A Ragged or a Padded.
struct RowAddresses {
  Rows rows;
  int64_t address;
  int64_t row_step;    ///< 0 for a Ragged.
  int64_t start_step;  ///< For each place before a row's start; 0 for a Padded.

  [[nodiscard]] int64_t row_address(int64_t row, int64_t start) const {
    return address + row * row_step + start * start_step;
  }
};

/// Row i of one Ragged or Padded goes to row i of another. The path follows the destination, and
/// starts with one more row for what lies before its first.
struct Repacking {
  RowAddresses from;
  RowAddresses to;
  int64_t features;
  Route route;
  bool fills;          ///< The places outside the rows are filled too.
  IndexArray sources;  ///< If it has data: a RowPicker's, whose offsets `to` has.

  [[nodiscard]] int64_t path_length(Tiling tiling) const {
    return tiling.position(to.rows.count + 1, to.rows.values * features);
  }

  template <class Probe>
  [[nodiscard]] RowCursor locate(const CopyView& view, int64_t position, Probe probe) const {
    const auto start = [&](int64_t row) {
      return view.tiling.position(row, to.rows.start(row - 1) * features);
    };
    return {last_started(to.rows.count + 1, position, probe, start), 0};
  }

  [[nodiscard]] CopyRow row(const CopyView& view, RowCursor first, RowCursor /*last*/,
                            int i) const {
    const int64_t row = first.row + i - 1;
    const Extent target = row < 0 ? Extent{} : to.rows.extent(row);
    const bool is_picked = sources.data != nullptr && row >= 0;
    const Extent source = is_picked ? Extent{sources[row], target.length} : from.rows.picked(row);
    const int64_t end = row + 1 < to.rows.count ? to.rows.start(row + 1) : to.rows.values;
    const int64_t length = lesser(source.length, target.length);
    const int64_t capacity = fills ? greater(end - target.start, length) : length;
    const int64_t member = greater(row, 0L);
    return {view.tiling.position(row + 1, target.start * features),
            {from.row_address(is_picked           ? source.start
                              : source.length > 0 ? row
                                                  : 0,
                              source.start),
             to.row_address(member, target.start)},
            length * features,
            capacity * features,
            route,
            member};
  }
};

struct JoinInput {
  RowAddresses addresses;
  int64_t first_row;  ///< In the result, where rows are appended.
  Route route;
  DType dtype;
};

/// Several Ragged inputs take turns: segment s is row s / count of input s % count. Where rows are
/// appended, all that an input holds is one segment.
struct RowJoin {
  TableArray<JoinInput> inputs;
  Divisor count;
  bool appends;
  DType dtype;  ///< Inputs of another dtype are left to another step.
  int64_t features;
  RowAddresses to;
  Rows segments;  ///< Where each segment goes in the result.

  /// The back end may lend memory for `segments.count + 1` numbers. It then writes each segment's
  /// length to segment_lengths(), and their running sum to `segments.offsets`.
  void keep_starts_in(int64_t* memory) { segments.offsets = IndexArray::of(memory); }
  [[nodiscard]] IndexArray segment_lengths() const {
    return {segments.offsets.address(1), sizeof(int64_t), true};
  }

  [[nodiscard]] int64_t path_length(Tiling tiling) const {
    return tiling.position(segments.count, segments.values * features);
  }

  [[nodiscard]] Extent source(const void* table, int64_t segment) const {
    const int64_t row = count.quotient(segment);
    return turns_of(table, segment - row * count.value).extent(row);
  }

  /// Unless the starts are kept, this takes a look at each input.
  [[nodiscard]] int64_t segment_start(const void* table, int64_t segment) const {
    if (segments.offsets.data != nullptr) return segments.start(segment);
    const int64_t row = count.quotient(segment);
    int64_t start = 0;
    SERRIED_NO_UNROLL
    for (int64_t input = 0; input < count.value; ++input) {
      const Rows rows = turns_of(table, input);
      start += rows.start(row * count.value + input < segment ? row + 1 : row) - rows.start(0);
    }
    return clamped(start, 0L, segments.values);
  }

  /// Entry `row` of the result's offsets.
  [[nodiscard]] int64_t result_offset(const void* table, int64_t row) const {
    if (!appends) return segment_start(table, row * count.value);
    const JoinInput* all = inputs.in(table);
    const int64_t at =
        last_started(count.value, row, SerialProbe{}, [&](int64_t i) { return all[i].first_row; });
    const Rows& rows = all[at].addresses.rows;
    return segment_start(table, at) + rows.start(row - all[at].first_row) - rows.start(0);
  }

  template <class Probe>
  [[nodiscard]] RowCursor locate(const CopyView& view, int64_t position, Probe probe) const {
    const auto start = [&](int64_t segment) {
      return view.tiling.position(segment, segment_start(view.table, segment) * features);
    };
    return {last_started(segments.count, position, probe, start), 0};
  }

  [[nodiscard]] CopyRow row(const CopyView& view, RowCursor first, RowCursor /*last*/,
                            int i) const {
    const int64_t segment = first.row + i;
    const JoinInput& input = inputs.in(view.table)[segment - count.quotient(segment) * count.value];
    const Extent from = source(view.table, segment);
    const int64_t start = segment_start(view.table, segment);
    const int64_t length =
        input.dtype == dtype ? lesser(from.length, segments.values - start) * features : 0;
    return {view.tiling.position(segment, start * features),
            {input.addresses.row_address(0, from.start), to.row_address(0, start)},
            length,
            length,
            input.route,
            0};
  }

 private:
  /// The segments of one input, as rows.
  [[nodiscard]] Rows turns_of(const void* table, int64_t input) const {
    const Rows& rows = inputs.in(table)[input].addresses.rows;
    return appends ? as_one_row(rows) : rows;
  }
};

}  // namespace serried
