// How a CPU's unit goes through its entries of a choice.
#pragma once

#include <array>
#include <cstring>
#include <span>

#include "ops/update/rows.h"

namespace serried::cpu {

/// Visits those that have work. They wait in a batch while their rows' offsets are fetched.
template <class Visit>
void for_each_entry(const update::TaskRows& task_rows, int64_t unit, Visit visit) {
  const update::TaskChoice& choice = task_rows.choice;
  const update::ChosenRows& model = choice.model;
  const IndexArray& bounds =
      model.rows.offsets.data != nullptr ? model.rows.offsets : model.rows.lengths;
  const bool sifts = choice.sifts() && model.choice.byte_stride == 1;
  const int64_t end = lesser((unit + 1) * choice.unit_entries, task_rows.rows.count);
  std::array<int64_t, kLanes> waiting{};
  for (int64_t entry = unit * choice.unit_entries; entry < end;) {
    std::size_t count = 0;
    while (entry < end && count < waiting.size()) {
      uint64_t word = 1;
      if (sifts && entry + int64_t{sizeof word} <= end)
        std::memcpy(&word, model.choice.address(entry), sizeof word);
      if (word == 0) {
        entry += sizeof word;
        continue;
      }
      const int64_t row = model.row(entry);
      if (row >= 0 && bounds.data != nullptr) __builtin_prefetch(bounds.address(row));
      if (row >= 0 || choice.deals_all) waiting[count++] = entry;
      ++entry;
    }
    for (const int64_t own : std::span(waiting).first(count)) visit(own);
  }
}

}  // namespace serried::cpu
