// How threads share out lines, and read their keys.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "ops/select/cpu/key_loops.h"
#include "ops/select/selection.h"
#include "ops/select/tuning.h"
#include "rows/cpu/spans.h"
#include "runtime/cpu/thread_pool.h"

namespace serried::cpu {

/// Memory that grows, and is never cleared.
template <class Item>
class KeyBuffer {
 public:
  /// Gives room for `count` items and kKeyBlock more. Earlier contents may be lost.
  Item* reserve(int64_t count) {
    if (count > size_ || items_ == nullptr) {
      size_ = std::max(count, 2 * size_);
      items_ = std::make_unique_for_overwrite<Item[]>(size_ + kKeyBlock);
    }
    return items_.get();
  }

 private:
  std::unique_ptr<Item[]> items_;
  int64_t size_ = 0;
};

/// Writes the keys of `count` places from `first`.
template <class Bits>
void encode_line(const KeyLoops<Bits>& loops, const KeyRule& rule, const Line<Bits>& line,
                 int64_t first, int64_t count, KeyOf<Bits>* keys) {
  if (line.walk == nullptr || line.walk->axes.count == 1) {
    const int64_t stride = line.walk == nullptr ? 1 : line.walk->strides.along[0];
    return loops.encode(line.data + first * stride, stride, count, rule, keys);
  }
  for (int64_t i = 0; i < count; ++i) keys[i] = rule.key(line.template at<true>(first + i));
}

/// Each thread gets a `solve` from `make_solver()`, and calls `solve(index, line)` for its lines.
/// If that puts work off, `solve.finish()` follows each tile. Gives the indices of those that all
/// threads should take together instead: a line that is longer than `longest_alone(line)`, or would
/// keep the others waiting.
template <class Bits, class Longest, class MakeSolver>
std::vector<int64_t> share_out_lines(const Selection& selection, int threads, Longest longest_alone,
                                     MakeSolver make_solver) {
  const int64_t lines = selection.line_count();
  const Extent places = occupied(selection.source.rows);
  const int64_t before = places.start * selection.features.value;
  const int64_t values = places.length * selection.features.value;
  const int64_t path = values + lines * kSelectedLineWeight;
  const auto first_line = [&](int64_t position) {
    return partition_point(lines, SerialProbe{}, [&](int64_t i) {
      return selection.line_start(i, kSelectedLineWeight) < before + position;
    });
  };
  const int64_t fair_share = std::max(2 * kSelectedSpan, path / threads / kLeastTurns);

  const int64_t tiles = ceil_div(path, kSelectedSpan);
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  std::vector<int64_t> shared;
  // With bad offsets every line may be long. No more is done than good ones could ask for.
  std::atomic<int64_t> in_long_lines = 0;
  parallel_for(std::min<int64_t>(tiles, threads), threads, [&](int64_t) {
    auto solve = make_solver();
    for (int64_t tile = next++; tile < tiles; tile = next++) {
      const int64_t end = first_line((tile + 1) * kSelectedSpan);
      int64_t done = 0;
      for (int64_t i = first_line(tile * kSelectedSpan); i < end && done < kSelectedSpan; ++i) {
        const Line<Bits> line = selection.line<Bits>(i);
        done += line.length + kSelectedLineWeight;
        const int64_t work = line.k > 0 ? line.length : 0;
        if (work > kSelectedSpan && in_long_lines.fetch_add(work) + work > values) continue;
        if (work > std::min<int64_t>(longest_alone(line), fair_share)) {
          const std::scoped_lock lock(mutex);
          shared.push_back(i);
        } else {
          solve(i, line);
        }
      }
      if constexpr (requires { solve.finish(); }) solve.finish();
    }
  });
  return shared;
}

}  // namespace serried::cpu
