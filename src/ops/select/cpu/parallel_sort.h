// Sorts one long array with several threads.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "ops/select/cpu/key_loops.h"
#include "runtime/cpu/thread_pool.h"

namespace serried::cpu {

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

/// Halves the array until each thread has a piece. The result does not depend on where it is cut.
template <class Item>
void parallel_sort(std::span<Item> items, int threads) {
  std::vector<std::span<Item>> pieces{items};
  while (std::ssize(pieces) < threads) {
    std::vector<std::span<Item>> halves(2 * pieces.size());
    parallel_for(std::ssize(pieces), threads, [&](int64_t i) {
      const std::size_t front = pieces[i].empty() ? 0 : partition_at_median(pieces[i]);
      halves[2 * i] = pieces[i].first(front);
      halves[2 * i + 1] = pieces[i].subspan(front);
    });
    pieces = std::move(halves);
  }
  parallel_for(std::ssize(pieces), threads,
               [&](int64_t i) { sort_keys(pieces[i].data(), std::ssize(pieces[i])); });
}

}  // namespace serried::cpu
