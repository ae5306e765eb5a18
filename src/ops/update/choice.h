// The rows that an Only chooses, as both back ends read them.
//
// A member with a choice has an *entry* for each index, or for each row of a mask. Entries take the
// place of its rows, and an operand with a choice is shifted from there to the row that it names.
#pragma once

#include "rows/rows.h"
#include "scalar/table_array.h"

namespace serried::update {

/// The rows of a tensor, a Ragged or a Padded, and which of them each entry stands for.
struct ChosenRows {
  Rows rows;
  IndexArray choice;  ///< Without one, each entry is the row of its own number.
  bool is_mask;

  /// Gives -1 for an entry that is skipped, as is any index out of range.
  [[nodiscard]] int64_t row(int64_t entry) const {
    if (choice.data == nullptr) return entry;
    if (is_mask) return is_set(entry) ? entry : -1;
    const int64_t index = choice[entry];
    return static_cast<uint64_t>(index) < static_cast<uint64_t>(rows.count) ? index : -1;
  }

  [[nodiscard]] bool is_set(int64_t entry) const {
    return *static_cast<const uint8_t*>(choice.address(entry)) != 0;
  }

  /// Where the member has the entry: in a Ragged's own places, or else in a matrix of the entries.
  [[nodiscard]] Extent extent(int64_t entry) const {
    const Extent own = rows.picked(row(entry));
    return {rows.offsets.data != nullptr ? own.start : entry * rows.capacity, own.length};
  }
};

/// A track that lies elsewhere than its steps say, or whose rows may be shorter.
struct ChosenTrack {
  ChosenRows chosen;
  int64_t row_step;    ///< Unless it is a Ragged,
  int64_t place_step;  ///< which has this instead.
  bool has_lengths;

  struct Reach {
    int64_t shift;
    int64_t length;
  };

  /// For an entry that the member has at `extent`.
  [[nodiscard]] __attribute__((noinline)) Reach follow(int64_t entry, Extent extent) const {
    const int64_t row = chosen.row(entry);
    if (row < 0) return {0, 0};
    const Extent own = has_lengths ? chosen.rows.extent(row) : extent;
    return {(row - entry) * row_step + (own.start - extent.start) * place_step, own.length};
  }
};

/// What a task by rows does about a choice. Entries are dealt out with their first chunks. They
/// note themselves where a longer row lies, and a second task finds the other chunks by those
/// notes.
struct TaskChoice {
  enum class Part : unsigned char { none, first_chunks, other_chunks, partials };

  Part part = Part::none;
  bool deals_all = false;  ///< Empty and skipped rows too, since they have results.
  ChosenRows model{};
  int unit_entries = 0;  ///< Or probes.
  int64_t units = 0;     ///< For each block of features.
  uint64_t shifted = 0;  ///< A bit for each of the tracks that follow.
  TableArray<ChosenTrack> tracks{};

  /// Whether entries that a mask skips need no more than a look at it.
  [[nodiscard]] bool sifts() const {
    return part == Part::first_chunks && model.is_mask && !deals_all;
  }
};

}  // namespace serried::update
