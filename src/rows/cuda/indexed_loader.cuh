// Reads rows through an index. The tile's ids wait in shared memory, so that a thread's loads of
// the table depend on no other load from global memory.
#pragma once

#include "rows/cuda/link_item.cuh"
#include "rows/cuda/tile_plan.cuh"
#include "rows/tuning.h"

namespace serried::cuda {

/// `kAcross` threads sit side by side, each with `kEach` features. `Id` is unsigned, and its
/// highest value is outside the table.
template <class Map, class Id, int kAcross, int kEach, int kPositions>
class IndexedLoader {
 public:
  using Element = typename Map::Far;
  static constexpr int kWidth = kAcross;
  static constexpr int kFeatures = kEach;
  static constexpr bool kLoadsPackets = true;
  static constexpr int kTileSize = kPositions;
  // Where a link takes more instructions, more threads pay better than more loads for each.
  static constexpr bool kIsHeavy = kEach >= 8 || Map::kFormula != Formula::entry;
  static constexpr int kLoads = kIsHeavy ? kPanelLoads / 2 : kPanelLoads;
  static constexpr int kSerialLoads = kLoads;
  static constexpr int kLeastBlocks =
      kIsHeavy && !has_shares(Map::kFormula) ? kDirectBlocks : kPanelBlocks;
  static constexpr int kFittingStateBytes = kEach >= 8 ? 32 : 16;

  IndexedLoader(const Source& source, const Tile& tile, const Linking& linking)
      : source_(source), linking_(linking), first_place_(tile.first_value) {
    constexpr int kBatch = 4;  // ids that a thread loads at once
#pragma unroll 1
    for (int first = thread_index(); first < tile.values; first += kBatch * kBlockThreads) {
      int64_t loaded[kBatch];
#pragma unroll
      for (int b = 0; b < kBatch; ++b)
        loaded[b] = linking.id(first_place_ + lesser(first + b * kBlockThreads, tile.values - 1));
#pragma unroll
      for (int b = 0; b < kBatch; ++b) {
        const int i = first + b * kBlockThreads;
        if (i < tile.values) ids()[i] = static_cast<Id>(loaded[b]);
      }
    }
  }

  [[nodiscard]] static ShortExtent* extents() {
    __shared__ ShortExtent extents[kDirectTileRows];
    return extents;
  }

  static void await() { __syncthreads(); }
  static bool rows_collide(int /*length*/) { return false; }

  /// Features past the last one read as the last one.
  [[nodiscard]] auto reader(int64_t row, int64_t row_start, int64_t index, int64_t feature) const {
    using Item = LinkItem<Map, kEach>;
    using Weight = typename Map::Weight;
    feature = lesser(feature, source_.features - kEach);
    const int64_t across = kEach > 1 ? feature : source_.feature_offset(feature);
    const int64_t place = row_start + index;
    const int64_t step = source_.start_stride * static_cast<int64_t>(sizeof(Element));
    const int64_t far = address_in<Element>(source_.data, across);
    const int64_t shares = address_in<Element>(linking_.shares, across);

    Item of_row;
    of_row.slope = linking_.slope;
    if constexpr (Map::kFormula != Formula::entry) {
      of_row.near = load_global<typename Item::Near>(
          address_in<Element>(linking_.near, row * source_.features + across));
    }
    const Entries& weights = linking_.weights;
    const int64_t first_weight =
        Map::kWeighted ? address_in<Weight>(weights.data, weights.offset(place, feature)) : 0;
    const int64_t weight_step = weights.stride * static_cast<int64_t>(sizeof(Weight));

    return [=, own_ids = ids() + static_cast<int>(place - first_place_)](int i) {
      const Id id = own_ids[i];
      const auto offset = static_cast<int64_t>(id * static_cast<uint64_t>(step));
      Item item = of_row;
      item.far = load_or_zero<typename Item::Far>(id != kHighest<Id>, far + offset);
      if constexpr (has_shares(Map::kFormula))
        item.shares = load_or_zero<typename Item::Near>(id != kHighest<Id>, shares + offset);
      if constexpr (Map::kWeighted)
        item.weight = load_global<Weight>(first_weight + i * weight_step);
      return item;
    };
  }

 private:
  static Id* ids() {
    __shared__ Id ids[kPositions + kChunk + kWarp];
    return ids;
  }

  const Source& source_;
  const Linking& linking_;
  int64_t first_place_;
};

}  // namespace serried::cuda
