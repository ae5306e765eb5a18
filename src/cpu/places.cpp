#include "cpu/places.h"

#include <vector>

#include "cpu/spans.h"

namespace serried::cpu {
namespace {

/// Calls `visit(row, place, feature)` for the items from `first` up to `end`.
template <class Visit>
void for_each_item(const PlaceJob& job, int64_t first, int64_t end, Visit visit) {
  const Rows& rows = job.near.rows;
  const bool packed = rows.offsets.data != nullptr;
  if (packed && !job.writes_inside && rows.start(0) <= job.place_of(first) &&
      job.place_of(end - 1) < rows.start(rows.count))
    return;
  int64_t passed =
      packed ? offsets_passed(rows, job.place_of(first), 0, rows.count + 1, SerialProbe{}) : 0;
  for (int64_t item = first; item < end; ++item) {
    const int64_t place = job.place_of(item);
    while (packed && passed <= rows.count && rows.offsets[passed] <= place) ++passed;
    visit(packed ? row_id(rows, passed) : job.row_of(place), place,
          item - place * job.features.value);
  }
}

}  // namespace

void visit_places(const PlaceJob& job, const Context& context) {
  for_each_span(job.items(), context, [&](int64_t first, int64_t end) {
    for_each_item(job, first, end, [&](int64_t row, int64_t place, int64_t feature) {
      job.visit(row, place, feature);
    });
  });
}

std::optional<BadPlace> find_bad_place(const PlaceJob& job, const Context& context) {
  std::vector<std::optional<BadPlace>> found(ceil_div(job.items(), kIndicesPerTask));
  for_each_span(job.items(), context, [&](int64_t first, int64_t end) {
    std::optional<BadPlace>& bad = found[first / kIndicesPerTask];
    for_each_item(job, first, end, [&](int64_t row, int64_t place, int64_t feature) {
      if (row < 0 || bad || feature >= job.indices.features) return;
      const Extent own = job.near.rows.extent(row);
      const int64_t at = place - own.start;
      if (at < 0 || at >= own.length) return;
      const int64_t index = job.index(row, own.start, at, feature);
      if (index < -1 || index >= job.far.rows.extent(row).length) bad = {row, at, index};
    });
  });
  for (const std::optional<BadPlace>& bad : found) {
    if (bad) return bad;
  }
  return std::nullopt;
}

}  // namespace serried::cpu
