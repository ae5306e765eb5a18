// Take, put, flat indices and fills on the CPU.
#include <cstring>
#include <vector>

#include "ops/take/places.h"
#include "rows/cpu/spans.h"
#include "rows/tuning.h"
#include "runtime/cpu/short_size.h"

namespace serried::cpu {
namespace {

/// Calls `visit(row, first, end)` for each row's share of those places. Outside the rows of a
/// Ragged, the row is -1.
template <class Visit>
void for_each_run(const Rows& rows, int64_t first, int64_t end, Visit visit) {
  const bool packed = rows.offsets.data != nullptr;
  int64_t passed = packed ? offsets_passed(rows, first, 0, rows.count + 1, SerialProbe{})
                          : first / rows.capacity;
  const auto bound = [&] { return packed ? rows.offsets[passed] : passed * rows.capacity; };
  while (first < end) {
    while (passed <= rows.count && bound() <= first) ++passed;
    const int64_t stop = passed <= rows.count ? lesser(bound(), end) : end;
    visit(row_id(rows, passed), first, stop);
    first = stop;
  }
}

/// The part of a run that is inside its row, counted from the row's start.
Extent inside(const Extent& row, int64_t first, int64_t end) {
  const int64_t start = greater(first - row.start, 0L);
  return {start, greater(lesser(end - row.start, row.length) - start, 0L)};
}

/// Visits the items from `first` up to `end`, which all belong to `row`.
void visit_items(const PlaceJob& job, int64_t row, int64_t first, int64_t end) {
  for (int64_t item = first; item < end; ++item) {
    const int64_t place = job.place_of(item);
    const int64_t feature = item - place * job.features.value;
    job.indices_have_own_rows ? job.visit<true>(row, place, feature)
                              : job.visit<false>(row, place, feature);
  }
}

/// The line of a row's first feature.
class Line {
 public:
  Line(const Source& rows, int64_t row, int64_t start, int bytes)
      : first_(rows.line_address(row, start, 0, bytes)), walk_(rows.walk_of(row)), bytes_(bytes) {}

  char* operator[](int64_t at) const { return first_ + walk_.offset(at) * bytes_; }

  [[nodiscard]] int64_t index(int64_t at) const {
    return IndexArray{(*this)[at], 0, bytes_ == 8}[0];
  }

 private:
  char* first_;
  const Walk& walk_;
  int64_t bytes_;
};

/// `bytes` is the size of a feature vector, and a compile-time constant where that is short.
void move_vectors(const PlaceJob& job, int64_t row, int64_t start, Extent places, auto bytes) {
  const Extent other = job.far.rows.extent(row);
  const Extent listed = job.indices.rows.extent(row);
  const Line near(job.near, row, start, job.bytes);
  const Line indices(job.indices, row, listed.start, job.index_bytes);
  const Line far(job.far, row, other.start, job.bytes);
  const bool takes = job.kind == PlaceJob::Kind::take;
  const int64_t end = lesser(places.start + places.length, listed.length);
  for (int64_t at = places.start; at < end; ++at) {
    const int64_t chosen = indices.index(at);
    if (chosen >= 0 && chosen < other.length) {
      std::memcpy(takes ? near[at] : far[chosen], takes ? far[chosen] : near[at], bytes);
    } else if (takes) {
      const int64_t item = (start + at) * job.features.value;
      visit_items(job, row, item, item + job.features.value);
    }
  }
}

void visit_vectors(const PlaceJob& job, int64_t row, int64_t first, int64_t end) {
  const int64_t features = job.features.value;
  const Extent own = row < 0 ? Extent{} : job.near.rows.extent(row);
  const Extent places = inside(own, first, end);
  if (job.writes_outside) {
    visit_items(job, row, greater(first, own.start + own.length) * features, end * features);
    visit_items(job, row, first * features, lesser(own.start, end) * features);
  }
  if (places.length == 0) return;
  const auto bytes = static_cast<std::size_t>(features * job.bytes);
  with_short_size(bytes, [&](auto size) { move_vectors(job, row, own.start, places, size); });
}

/// Calls `task(span, first, end)` for spans of `places` that each have about kIndicesPerTask items.
template <class Task>
void for_each_place_span(Extent places, int64_t items_a_place, const Context& context, Task task) {
  for_each_span(places.length * items_a_place, context, [&](int64_t first, int64_t end) {
    const int64_t first_place = places.start + ceil_div(first, items_a_place);
    const int64_t end_place = places.start + ceil_div(end, items_a_place);
    if (first_place < end_place) task(first / kIndicesPerTask, first_place, end_place);
  });
}

}  // namespace

void visit_places(const PlaceJob& job, const Context& context) {
  const Rows& rows = job.near.rows;
  const int64_t features = job.features.value;
  const Extent places = job.writes_outside ? Extent{0, rows.values} : occupied(rows);
  if (job.moves_vectors()) {
    return for_each_place_span(places, features, context, [&](int64_t, int64_t first, int64_t end) {
      for_each_run(rows, first, end, [&](auto... run) { visit_vectors(job, run...); });
    });
  }
  const Extent items{places.start * features, places.length * features};
  for_each_span(items, context, [&](int64_t first, int64_t end) {
    const int64_t first_place = job.place_of(first);
    const int64_t end_place = job.place_of(end - 1) + 1;
    if (job.fills_ends() && rows.start(0) <= first_place && end_place <= rows.start(rows.count))
      return;
    for_each_run(rows, first_place, end_place, [&](int64_t row, int64_t from, int64_t to) {
      visit_items(job, row, greater(from * features, first), lesser(to * features, end));
    });
  });
}

std::optional<BadPlace> find_bad_place(const PlaceJob& job, const Context& context) {
  if (job.items() == 0) return std::nullopt;
  const Rows& rows = job.indices.rows;
  const int64_t features = job.indices.features;
  const Extent all = occupied(rows);
  std::vector<std::optional<BadPlace>> found(ceil_div(all.length * features, kIndicesPerTask));
  for_each_place_span(all, features, context, [&](int64_t span, int64_t first, int64_t end) {
    std::optional<BadPlace>& bad = found[span];
    for_each_run(rows, first, end, [&](int64_t row, int64_t from, int64_t to) {
      if (row < 0 || bad) return;
      const Extent own = rows.extent(row);
      const Extent places = inside(own, from, to);
      const int64_t length = job.far.rows.extent(row).length;
      const Line first_feature(job.indices, row, own.start, job.index_bytes);
      for (int64_t at = places.start; at < places.start + places.length && !bad; ++at) {
        for (int64_t feature = 0; feature < features && !bad; ++feature) {
          const int64_t index =
              feature == 0 ? first_feature.index(at) : job.index(row, own.start, at, feature);
          if (index < -1 || index >= length) bad = {row, at, index};
        }
      }
    });
  });
  for (const std::optional<BadPlace>& bad : found) {
    if (bad) return bad;
  }
  return std::nullopt;
}

}  // namespace serried::cpu
