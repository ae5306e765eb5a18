// The CPU's loops over sort keys, compiled once for each vector unit.
#pragma once

#include "ops/select/bisection.h"
#include "scalar/sort_key.h"

namespace serried::cpu {

/// Keys are read in whole blocks of this many, so their buffers are that much longer.
constexpr int kKeyBlock = 64;
/// rank() takes up to this many.
constexpr int kMostRanked = 32;

/// Counts of keys, by how they compare with two bounds.
struct Sides {
  uint32_t below;
  uint32_t through_low;
  uint32_t through_high;
  uint32_t highest;  ///< Those that equal the rule's highest.
};

template <class Bits>
struct KeyLoops {
  using Key = KeyOf<Bits>;

  void (*encode)(const Bits* from, int64_t stride, int64_t count, const KeyRule& rule, Key* keys);
  /// Says whether any key is shared.
  bool (*decode)(const Key* keys, int64_t count, const KeyRule& rule, Bits* to, int64_t stride);
  /// Key i belongs to group i % `groups`, which is a multiple of kMostRanked, and at most `count`.
  void (*find_least)(const Key* keys, int64_t count, int64_t groups, Key* least);
  /// Writes the keys below `bound` and the first `ties` that equal it, in order, and gives how
  /// many.
  int64_t (*collect)(const Key* keys, int64_t count, Key bound, int64_t ties, int64_t first_index,
                     Ranked<Key>* to);
  /// Each key's place in a stable sort. Reads and writes kMostRanked.
  void (*rank)(const Key* keys, int count, Key* ranks);
  uint32_t (*count_below)(const Key* keys, int64_t count, Key bound);
  /// The key that a sort would put at `place`, and the next. There is at least one.
  Neighbours<Key> (*neighbours)(const Key* keys, int64_t count, uint32_t place);
  /// Adds to `sides`, moves the keys between the bounds to the front, and gives how many.
  int64_t (*keep_between)(Key* keys, int64_t count, Key low, Key high, Key highest, Sides& sides);
};

template <class Bits>
KeyLoops<Bits> key_loops();

void sort_keys(uint32_t* keys, int64_t count);
void sort_keys(uint64_t* keys, int64_t count);
void sort_keys(Ranked<uint32_t>* entries, int64_t count);
void sort_keys(Ranked<uint64_t>* entries, int64_t count);

}  // namespace serried::cpu
