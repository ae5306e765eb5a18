// Compress on the CPU.
#include <numeric>
#include <vector>

#include "base/table.h"
#include "ops/compress/problem.h"
#include "rows/cpu/spans.h"
#include "rows/layouts.h"
#include "rows/tuning.h"
#include "scalar/cast.h"

namespace serried::cpu {
namespace {

/// The places that one task takes.
class Span {
 public:
  Span(const CompressLayout& layout, int64_t first, int64_t end)
      : layout_(layout), rows_(layout.rows), first_(first), end_(end) {}

  /// Sets `chosen` to 0 or 1 for each place.
  void read_mask(std::vector<uint8_t>& chosen) const {
    chosen.assign(end_ - first_, 0);
    const int64_t behind =
        layout_.mask_has_own_rows ? places_behind(layout_.mask.source.rows, rows_.rows) : 0;
    for_each_run(layout_.mask, [&](Stretch mask, int64_t count, int64_t at) {
      const auto* __restrict from = pointer_to<const uint8_t>(mask.address + behind * mask.step);
      uint8_t* __restrict to = &chosen[at];
      if (mask.step == 1) {
        for (int64_t i = 0; i < count; ++i) to[i] = from[i] != 0 ? 1 : 0;
      } else {
        for (int64_t i = 0; i < count; ++i) to[i] = from[i * mask.step] != 0 ? 1 : 0;
      }
    });
  }

  /// `before[i]` is how many of the span's places before i are chosen.
  template <class Bits>
  void move(const std::vector<int>& before, int64_t start) const {
    const Stretch out = layout_.out.from_place(rows_, start, 0);
    for_each_run(layout_.in, [&](Stretch in, int64_t count, int64_t at) {
      const int* places = &before[at];
      if (layout_.features.value != 1) return move_features<Bits>(in, out, places, count);
      // Every element is written, and the next that is chosen overwrites one that was not.
      while (count > 0 && places[count - 1] == places[count]) --count;
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i)
        *pointer_to<Bits>(out.address + places[i] * out.step) =
            *pointer_to<Bits>(in.address + i * in.step);
    });
  }

  /// Writes the offsets of the rows that start in the span or, if it is the last, at its end.
  void write_offsets(const std::vector<int>& before, int64_t start) const {
    const int64_t limit = end_ >= rows_.start(rows_.count) ? end_ + 1 : end_;
    const auto first_at = [&](int64_t place) {
      return partition_point(rows_.count + 1, SerialProbe{},
                             [&](int64_t row) { return rows_.start(row) < place; });
    };
    for (int64_t row = first_at(first_), end = first_at(limit); row < end; ++row)
      layout_.out_offsets.set(row,
                              start + before[clamped(rows_.start(row), first_, end_) - first_]);
  }

 private:
  /// Calls `visit(stretch, count, place in the span)` for all that lies in rows.
  template <class Visit>
  void for_each_run(const RowMemory& memory, Visit visit) const {
    if (rows_.count == 0 || first_ == end_) return;
    const auto visit_row = [&](int64_t row, Extent extent) {
      const int64_t from = greater(extent.start, first_);
      for_each_stretch(rows_, memory, row, extent, from - extent.start,
                       lesser(extent.start + extent.length, end_) - from, 0,
                       [&](Stretch run, int64_t count, int64_t index) {
                         visit(run, count, extent.start + index - first_);
                       });
    };
    if (memory.packed)
      return visit_row(0, {rows_.start(0), rows_.start(rows_.count) - rows_.start(0)});
    for (int64_t row = rows_.row_at(first_, 0, rows_.count - 1, SerialProbe{});
         row < rows_.count && rows_.start(row) < end_; ++row)
      visit_row(row, rows_.extent(row));
  }

  template <class Bits>
  void move_features(Stretch in, Stretch out, const int* places, int64_t count) const {
    const Source& from = layout_.in.source;
    const Source& to = layout_.out.source;
    const bool straight = from.feature_axes.count == 1 && to.feature_axes.count == 1;
    for (int64_t i = 0; i < count; ++i) {
      if (places[i] == places[i + 1]) continue;
      const auto* source = pointer_to<const Bits>(in.address + i * in.step);
      auto* target = pointer_to<Bits>(out.address + places[i] * out.step);
      for (int64_t feature = 0; straight && feature < from.features; ++feature)
        target[feature * to.feature_strides.along[0]] =
            source[feature * from.feature_strides.along[0]];
      for (int64_t feature = 0; !straight && feature < from.features; ++feature)
        target[to.feature_offset(feature)] = source[from.feature_offset(feature)];
    }
  }

  const CompressLayout& layout_;
  const DirectedRows& rows_;
  int64_t first_;
  int64_t end_;
};

void count_before(const std::vector<uint8_t>& chosen, std::vector<int>& before) {
  before.resize(chosen.size() + 1);
  int* next = before.data();
  int count = 0;
  // So short a loop would run at half the speed wherever it happened to cross a cache line.
#pragma GCC unroll 8
  for (const uint8_t flag : chosen) *++next = count += flag;
}

}  // namespace

void compress(const CompressLayout& layout, const Context& context) {
  const Extent places = occupied(layout.rows);
  const auto size = clamped<int64_t>(kIndicesPerTask / greater<int64_t>(layout.features.value, 1),
                                     1, kIndicesPerTask);
  std::vector<int64_t> starts(greater<int64_t>(ceil_div(places.length, size), 1));
  const auto for_each = [&](auto use) {
    parallel_for(std::ssize(starts), context.threads, [&](int64_t i) {
      thread_local std::vector<uint8_t> chosen;
      const Span span(layout, places.start + i * size,
                      places.start + lesser((i + 1) * size, places.length));
      span.read_mask(chosen);
      use(span, chosen, starts[i]);
    });
  };
  for_each([](const Span& /*span*/, const std::vector<uint8_t>& chosen, int64_t& count) {
    count = std::accumulate(chosen.begin(), chosen.end(), 0);
  });
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
  for_each([&](const Span& span, const std::vector<uint8_t>& chosen, int64_t start) {
    thread_local std::vector<int> before;
    count_before(chosen, before);
    visit_bits(layout.in.source.dtype, [&]<class Bits>(Bits) { span.move<Bits>(before, start); });
    span.write_offsets(before, start);
  });
}

}  // namespace serried::cpu
