// Reads rows through an index on the CPU, a panel of features at a time.
#pragma once

#include <cstddef>
#include <vector>

#include "base/table.h"
#include "rows/cpu/run_reader.h"
#include "rows/cpu/spans.h"
#include "rows/linking.h"
#include "rows/lookup.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/tuning.h"

namespace serried::cpu {

constexpr int64_t kMostLinksAhead = 64;

/// How many links ahead of the one at hand an entry of so many bytes is fetched.
constexpr int64_t links_ahead(int64_t bytes) {
  return clamped<int64_t>(4 * kPrefetchBytes / greater<int64_t>(bytes, 1), 2, kMostLinksAhead);
}

/// Gives the weight at an offset in the Entries, or 1 if they have no data.
template <class Real>
Real weight_at(const Entries& weights, int64_t offset) {
  if (weights.data == nullptr) return 1;
  if (weights.dtype == kDTypeOf<Real>) return static_cast<const Real*>(weights.data)[offset];
  if (weights.dtype == DType::float16)
    return convert<float>(static_cast<const Float16*>(weights.data)[offset]);
  return convert<float>(static_cast<const BFloat16*>(weights.data)[offset]);
}

/// For one thread. The source has the table's memory, and the rows of the links.
struct LinkLoader {
  /// Neighbouring features of the panel that have one weight, or all if there is none.
  struct WeightRun {
    int begin;
    int end;
    int64_t offset;
  };

  LinkLoader(const Source& source, const Linking& linking, int64_t first_feature, int width);

  /// That of the values which copy() writes.
  static DType copied_dtype(const Source& source, const Linking& linking) {
    return linking.has_weights() ? real_dtype(source.dtype) : source.dtype;
  }

  /// Writes the panel of each of `places`. The formula is `entry`.
  void copy(Extent places, std::byte* to);

  /// Lists in `room` the entries of the places that add() is then given. The table has adjacent
  /// floats.
  void find_entries(Extent places, Buffer& room);

  /// Link i of `places`, which lie in `row`, is added to vector i % kLanes of `sums`. Up to kLanes
  /// links instead give their sum from left to right, as the first vector.
  void add(int64_t row, Extent places, std::byte* sums) const { add_(*this, row, places, sums); }

  const Source& source;
  const Linking& linking;
  int64_t first_feature;
  int width;
  RunReader reader;
  std::vector<WeightRun> runs;
  std::vector<std::byte> zeros;
  /// The panel of each place from `first_place` on, and then some more to fetch ahead.
  const std::byte** entries = nullptr;
  int64_t first_place = 0;

 private:
  void (*add_)(const LinkLoader&, int64_t, Extent, std::byte*) = nullptr;
};

}  // namespace serried::cpu
