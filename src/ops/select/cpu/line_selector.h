// One thread's way to the k smallest keys of a line.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "ops/select/cpu/lines.h"

namespace serried::cpu {

template <class Bits>
class LineSelector {
 public:
  using Key = KeyOf<Bits>;
  using Entry = Ranked<Key>;

  LineSelector(const Selection& selection, const KeyLoops<Bits>& loops)
      : selection_(selection), loops_(loops) {}

  /// Whether a bound drops enough of a line to be worth finding. One that needs no sort always
  /// does, as VQSort 1.0.3 asks the system for a random seed at every call.
  static bool filters(int64_t length, int64_t k) {
    const int64_t groups = group_count(k);
    return groups == kMostRanked ? length > groups : length >= 2 * groups;
  }

  /// Whether sorting the keys alone gives all that is asked for.
  [[nodiscard]] bool needs_no_indices() const {
    return selection_.indices.bytes == 0 && selection_.mark == 0;
  }

  void solve(const Line<Bits>& line) {
    Key* keys = keys_.reserve(line.length);
    encode(line, 0, line.length, keys);
    if (line.length <= kMostRanked)
      return emit_ranked(line, keys, line.length, [](Key i) { return i; });
    if (!filters(line.length, line.k) && needs_no_indices()) {
      sort_keys(keys, line.length);
      if (decode(line, keys, 0, line.k)) restore_shared(line, keys);
      return;
    }
    Entry* entries = entries_.reserve(line.length);
    const int64_t count = candidates(keys, line.length, line.k, 0, entries);
    if (count <= kMostRanked) {
      for (int64_t i = 0; i < count; ++i) keys[i] = entries[i].key;
      return emit_ranked(line, keys, count, [&](Key i) { return entries[i].index; });
    }
    sort_keys(entries, count);
    emit(line, entries, 0, line.k);
  }

  /// Gives, in the line's order, candidates that hold the k smallest of `count` places from
  /// `first`.
  std::span<const Entry> span_candidates(const Line<Bits>& line, int64_t first, int64_t count) {
    Key* keys = keys_.reserve(count);
    Entry* entries = entries_.reserve(count);
    encode(line, first, count, keys);
    return {entries, static_cast<std::size_t>(candidates(keys, count, line.k, first, entries))};
  }

  void encode(const Line<Bits>& line, int64_t first, int64_t count, Key* keys) const {
    encode_line(loops_, selection_.rule, line, first, count, keys);
  }

  /// Writes the results from `first` up to `end`, from sorted entries.
  void emit(const Line<Bits>& line, const Entry* entries, int64_t first, int64_t end) const {
    for (int64_t place = first; place < end; ++place)
      selection_.emit<true>(line, place, entries[place]);
  }

  /// As emit(), from sorted keys. If any was shared, restore_shared() must follow.
  bool decode(const Line<Bits>& line, const Key* keys, int64_t first, int64_t end) const {
    return loops_.decode(keys + first, end - first, selection_.rule, value_at(line, first),
                         value_stride());
  }

  /// Gives zeros their signs back and NaNs their bits, in the order that they came in.
  void restore_shared(const Line<Bits>& line, const Key* sorted) const {
    const KeyRule& rule = selection_.rule;
    if (rule.is_one_to_one()) return;
    for (const uint64_t plain : {rule.zero, rule.highest}) {
      const auto shared = static_cast<Key>(plain ^ rule.flip);
      const auto [from, to] = std::equal_range(sorted, sorted + line.k, shared);
      restore(line, shared, from - sorted, to - sorted);
    }
  }

 private:
  /// Fills the results from `place` up to `end` with the line's first elements that have this key.
  void restore(const Line<Bits>& line, Key key, int64_t place, int64_t end) const {
    std::array<Key, kChunk> keys;
    for (int64_t first = 0; place < end && first < line.length; first += kChunk) {
      const int64_t count = std::min<int64_t>(kChunk, line.length - first);
      encode(line, first, count, keys.data());
      Key found = 0;  // a loop that vectorises, as most chunks have none
      for (int64_t i = 0; i < count; ++i) found |= keys[i] == key ? 1 : 0;
      for (int64_t i = 0; found != 0 && i < count && place < end; ++i) {
        if (keys[i] == key) *value_at(line, place++) = line.template at<true>(first + i);
      }
    }
  }

  static int64_t group_count(int64_t k) {
    return ceil_div<int64_t>(2 * k, kMostRanked) * kMostRanked;
  }

  [[nodiscard]] int64_t value_stride() const {
    return selection_.values.rows.walk.strides.along[0];
  }
  [[nodiscard]] Bits* value_at(const Line<Bits>& line, int64_t place) const {
    return reinterpret_cast<Bits*>(line.values) + place * value_stride();
  }

  /// Collects the keys up to the k-th of the groups' least keys, of which there are at least k.
  int64_t candidates(const Key* keys, int64_t count, int64_t k, int64_t first_index,
                     Entry* entries) {
    if (!filters(count, k)) {
      for (int64_t i = 0; i < count; ++i) entries[i] = {static_cast<Key>(first_index + i), keys[i]};
      return count;
    }
    const int64_t groups = group_count(k);
    Key* least = least_.reserve(groups);
    loops_.find_least(keys, count, groups, least);
    Key bound = 0;
    if (groups == kMostRanked) {
      std::array<Key, kMostRanked> ranks;
      loops_.rank(least, kMostRanked, ranks.data());
      for (int i = 0; i < kMostRanked; ++i)
        bound |= ranks[i] == static_cast<Key>(k - 1) ? least[i] : 0;
    } else {
      sort_keys(least, groups);
      bound = least[k - 1];
    }
    return loops_.collect(keys, count, bound, k, first_index, entries);
  }

  template <class IndexOf>
  void emit_ranked(const Line<Bits>& line, const Key* keys, int64_t count, IndexOf index_of) const {
    std::array<Key, kMostRanked> ranks;
    std::array<Entry, kMostRanked> sorted;
    loops_.rank(keys, static_cast<int>(count), ranks.data());
    for (int i = 0; i < count; ++i) sorted[ranks[i]] = {index_of(i), keys[i]};
    emit(line, sorted.data(), 0, line.k);
  }

  const Selection& selection_;
  const KeyLoops<Bits>& loops_;
  KeyBuffer<Key> keys_;
  KeyBuffer<Key> least_;
  KeyBuffer<Entry> entries_;
};

}  // namespace serried::cpu
