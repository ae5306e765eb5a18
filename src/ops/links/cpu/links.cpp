// Building Links on the CPU.
#include "ops/links/links.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "rows/cpu/spans.h"

namespace serried::cpu {

Findings run_step(const LinkStep& step, const Context& context) {
  Findings all;
  std::mutex mutex;
  const auto run = [&](const auto& shared) {
    for_each_span(shared.count(), context, [&](int64_t first, int64_t end) {
      const auto own = shared;  // which no store can change
      Findings found;
      for (int64_t i = first; i < end; ++i) {
        const Finding finding = own.store(i, own.load(i));
        found.missing += finding == Finding::absent ? 1 : 0;
        if (finding == Finding::bad && found.first_bad < 0) found.first_bad = i;
      }
      const std::scoped_lock lock(mutex);
      all.missing += found.missing;
      if (static_cast<uint64_t>(found.first_bad) < static_cast<uint64_t>(all.first_bad))
        all.first_bad = found.first_bad;
    });
  };
  std::visit(run, step);
  return all;
}

void group(const IndexArray& keys, int64_t links, const IndexArray& order,
           const IndexArray& offsets, int64_t rows, const Context& context) {
  // Each span has counters of its own, and there are no more of those than links.
  const int64_t spans = std::clamp<int64_t>(links / std::max(rows, kIndicesPerTask), 1,
                                            thread_count(context.threads));
  std::vector<int64_t> places(spans * rows);
  const auto for_each_link = [&](auto visit) {
    parallel_for(spans, context.threads, [&](int64_t span) {
      const IndexArray own_keys = keys;
      int64_t* own_places = places.data() + span * rows;
      const int64_t each = ceil_div(links, spans);
      for (int64_t i = span * each, end = lesser(i + each, links); i < end; ++i) {
        if (const int64_t key = own_keys[i]; key >= 0) visit(i, own_places[key]);
      }
    });
  };
  for_each_link([](int64_t /*i*/, int64_t& count) { ++count; });
  int64_t total = 0;
  for (int64_t row = 0; row < rows; ++row) {
    offsets.set(row, total);
    for (int64_t span = 0; span < spans; ++span)
      total += std::exchange(places[span * rows + row], total);
  }
  offsets.set(rows, total);
  for_each_link([order](int64_t i, int64_t& place) { order.set(place++, i); });
  for (int64_t place = total; place < links; ++place) order.set(place, -1);
}

}  // namespace serried::cpu
