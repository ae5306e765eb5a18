// Offsets, lengths and row ids on the CPU.
#include <memory>
#include <numeric>
#include <vector>

#include "ops/offsets/back_ends.h"
#include "rows/cpu/spans.h"
#include "rows/tuning.h"

namespace serried::cpu {

int64_t find_bad_index(const IndexCheck& check) {
  for (int64_t i = 0; i < check.count; ++i) {
    if (check.fails_at(i)) return i;
  }
  return -1;
}

void offsets_from_lengths(const Counts& lengths, const IndexArray& offsets,
                          const Context& context) {
  const int64_t count = lengths.rows.count;
  std::vector<uint64_t> carries(ceil_div(count, kIndicesPerTask));
  for_each_span(count, context, [&](int64_t first, int64_t end) {
    uint64_t sum = 0;
    for (int64_t i = first; i < end; ++i) sum += lengths[i];
    carries[first / kIndicesPerTask] = sum;
  });
  std::exclusive_scan(carries.begin(), carries.end(), carries.begin(), uint64_t{0});
  offsets.set(0, 0);
  for_each_span(count, context, [&](int64_t first, int64_t end) {
    uint64_t sum = carries[first / kIndicesPerTask];
    for (int64_t i = first; i < end; ++i)
      offsets.set(i + 1, static_cast<int64_t>(sum += lengths[i]));
  });
}

void offsets_from_row_ids(const IndexArray& ids, int64_t count, const IndexArray& offsets,
                          int64_t rows, const Context& context) {
  for_each_span(rows + 1, context, [&](int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row)
      offsets.set(row, offset_from_row_ids(ids, count, row));
  });
}

void row_lengths(const Counts& counts, const IndexArray& lengths, const Context& context) {
  for_each_span(counts.rows.count, context, [&](int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row) lengths.set(row, counts[row]);
  });
}

void pick_rows(RowPicker picker, const Context& context, const PickedRows& use) {
  const bool needs_offsets = picker.offsets.data == nullptr;
  Carver sizing(nullptr);
  carve_picker(picker, needs_offsets, sizing);
  const auto memory = std::make_unique_for_overwrite<std::byte[]>(sizing.used());
  Carver dividing(memory.get());
  carve_picker(picker, needs_offsets, dividing);
  run_picker(
      picker,
      [&](RowPicker::Step step) {
        for_each_span(picker.count, context, [&](int64_t first, int64_t end) {
          for (int64_t i = first; i < end; ++i) picker.visit(step, i);
        });
      },
      [&](const Counts& counts, const IndexArray& sums) {
        offsets_from_lengths(counts, sums, context);
      });
  use(picker);
}

void row_ids(const Rows& rows, const IndexArray& ids, bool fills_outside, const Context& context) {
  const Extent places = fills_outside ? Extent{0, rows.values} : occupied(rows);
  for_each_span(places, context, [&](int64_t first, int64_t end) {
    int64_t passed = offsets_passed(rows, first, 0, rows.count + 1, SerialProbe{});
    for (int64_t place = first; place < end; ++place) {
      while (passed <= rows.count && rows.offsets[passed] <= place) ++passed;
      ids.set(place, row_id(rows, passed));
    }
  });
}

}  // namespace serried::cpu
