// Top-k and sort on the CPU.
//
// A line, or a span that fits the cache, is bounded by the k-th least key of 2 k interleaved
// groups, and VQSort sorts what passes. Threads share a long line by spans, or for a sort by
// partitions.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>
#include <vector>

#include "ops/select/cpu/key_loops.h"
#include "ops/select/cpu/line_selector.h"
#include "ops/select/problem.h"
#include "ops/select/tuning.h"
#include "rows/cpu/spans.h"
#include "runtime/cpu/thread_pool.h"

namespace serried::cpu {
namespace {

/// Moves what is below the median of a sample to the front, and gives how much that is.
template <class Item>
std::size_t partition_at_median(std::span<Item> items) {
  std::array<Item, 1023> sample{};
  for (std::size_t i = 0; i < sample.size(); ++i)
    sample[i] = items[i * items.size() / sample.size()];
  std::ranges::nth_element(sample, sample.begin() + sample.size() / 2, std::less{});
  const Item pivot = sample[sample.size() / 2];
  std::size_t front = 0;
  for (Item& item : items) {  // with no branch, as half of them would be mispredicted
    const Item own = item;
    item = items[front];
    items[front] = own;
    front += own < pivot ? 1 : 0;
  }
  return front;
}

/// Halves the array until each thread has a part. The result does not depend on where it is cut.
template <class Item>
void parallel_sort(std::span<Item> items, int threads) {
  std::vector<std::span<Item>> parts{items};
  while (std::ssize(parts) < threads) {
    std::vector<std::span<Item>> halves(2 * parts.size());
    parallel_for(std::ssize(parts), threads, [&](int64_t i) {
      const std::size_t front = parts[i].empty() ? 0 : partition_at_median(parts[i]);
      halves[2 * i] = parts[i].first(front);
      halves[2 * i + 1] = parts[i].subspan(front);
    });
    parts = std::move(halves);
  }
  parallel_for(std::ssize(parts), threads,
               [&](int64_t i) { sort_keys(parts[i].data(), std::ssize(parts[i])); });
}

/// All threads take spans of the line, and then sort what those leave.
template <class Bits>
void select_together(const Selection& selection, const KeyLoops<Bits>& loops,
                     const Line<Bits>& line, int64_t span, const Context& context) {
  using Entry = Ranked<KeyOf<Bits>>;
  const auto spans = ceil_div<int64_t>(line.length, span);
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  std::vector<Entry> kept;
  parallel_for(std::min<int64_t>(spans, context.threads), context.threads, [&](int64_t) {
    LineSelector<Bits> selector(selection, loops);
    std::vector<Entry> own;
    Entry bound = Entry::end();
    for (int64_t first = next++ * span; first < line.length; first = next++ * span) {
      std::ranges::copy_if(
          selector.span_candidates(line, first, std::min<int64_t>(span, line.length - first)),
          std::back_inserter(own), [&](const Entry& entry) { return entry < bound; });
      if (own.size() < 2 * std::size_t{line.k}) continue;
      std::ranges::nth_element(own, own.begin() + line.k - 1, std::less{});
      own.resize(line.k);
      bound = own.back();
    }
    const std::scoped_lock lock(mutex);
    kept.insert(kept.end(), own.begin(), own.end());
  });
  sort_keys(kept.data(), std::ssize(kept));
  LineSelector<Bits>(selection, loops).emit(line, kept.data(), 0, line.k);
}

/// Touching small pages for the first time would take a fifth of a long sort.
template <class Item>
std::unique_ptr<Item[]> on_huge_pages(std::size_t count) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  auto items = std::make_unique_for_overwrite<Item[]>(count);
  void* first = items.get();
  std::size_t bytes = count * sizeof(Item);
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr)
    madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return items;
}

template <class Bits>
void sort_together(const Selection& selection, const KeyLoops<Bits>& loops, const Line<Bits>& line,
                   const Context& context) {
  using Key = KeyOf<Bits>;
  const LineSelector<Bits> selector(selection, loops);
  if (selector.needs_no_indices()) {
    const auto keys = on_huge_pages<Key>(line.length);
    for_each_span(line.length, context, [&](int64_t first, int64_t end) {
      selector.encode(line, first, end - first, &keys[first]);
    });
    parallel_sort(std::span(keys.get(), line.length), context.threads);
    std::atomic<bool> shared = false;
    for_each_span(line.k, context, [&](int64_t first, int64_t end) {
      if (selector.decode(line, keys.get(), first, end)) shared = true;
    });
    if (shared) selector.restore_shared(line, keys.get());
    return;
  }
  const auto entries = on_huge_pages<Ranked<Key>>(line.length);
  for_each_span(line.length, context, [&](int64_t first, int64_t end) {
    KeyBuffer<Key> buffer;
    Key* keys = buffer.reserve(end - first);
    selector.encode(line, first, end - first, keys);
    for (int64_t i = first; i < end; ++i) entries[i] = {static_cast<Key>(i), keys[i - first]};
  });
  parallel_sort(std::span(entries.get(), line.length), context.threads);
  for_each_span(line.k, context, [&](int64_t first, int64_t end) {
    selector.emit(line, entries.get(), first, end);
  });
}

template <class Bits>
void select_lines(const Selection& selection, const Context& context) {
  const KeyLoops<Bits> loops = key_loops<Bits>();
  const auto span_of = [](const Line<Bits>& line) {
    return std::max<int64_t>(kSelectedSpan, 16 * int64_t{line.k});
  };
  // A longer line would not stay in the cache.
  const auto longest_alone = [&](const Line<Bits>& line) { return 2 * span_of(line); };
  const auto make_solver = [&] {
    return
        [selector = LineSelector<Bits>(selection, loops)](int64_t, const Line<Bits>& line) mutable {
          if (line.k > 0) selector.solve(line);
        };
  };
  for (const int64_t index :
       share_out_lines<Bits>(selection, context.threads, longest_alone, make_solver)) {
    const Line<Bits> line = selection.line<Bits>(index);
    if (line.length >= span_of(line)) {
      select_together(selection, loops, line, span_of(line), context);
    } else {
      sort_together(selection, loops, line, context);
    }
  }
}

}  // namespace

void select(const Selection& selection, const Context& context) {
  Context with_threads = context;
  with_threads.threads = thread_count(context.threads);
  visit_width(info(selection.source.dtype).bytes,
              [&]<class Bits>(Bits) { select_lines<Bits>(selection, with_threads); });
}

}  // namespace serried::cpu
