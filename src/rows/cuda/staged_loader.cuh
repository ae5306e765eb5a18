// Reads a tile through shared memory.
#pragma once

#include "rows/cuda/tile_plan.cuh"
#include "rows/tuning.h"
#include "runtime/cuda/block.cuh"
#include "runtime/cuda/global.cuh"

namespace serried::cuda {

/// Reads rows that follow each other in memory. The block copies the tile to shared memory in whole
/// vectors, without waiting for the offsets, and so the length of a row costs no bandwidth.
template <class ElementType>
class StagedLoader {
 public:
  using Element = ElementType;
  static constexpr int kWidth = 1;
  static constexpr int kFeatures = 1;
  static constexpr int kTileSize = staged_tiling(sizeof(Element)).size;
  static constexpr int kLeastBlocks = kStagedBlocks;
  static constexpr int kLoads = kSharedLoads;
  static constexpr int kSerialLoads = kSharedSerialLoads;

  StagedLoader(const Source& source, const Tile& tile) : first_value_(tile.first_value) {
    const Element* from = static_cast<const Element*>(source.data) + tile.first_value;
    const int skew = static_cast<int>(reinterpret_cast<uint64_t>(from) % kCacheLineBytes);
    values_ = reinterpret_cast<Element*>(storage() + skew);
    extents_ = reinterpret_cast<ShortExtent*>(storage() + kStorageBytes) - tile.rows;

    // Whole aligned vectors are copied in the background.
    constexpr int kPerVector = kVectorBytes / kElementBytes;
    const int head = lesser((-skew & (kVectorBytes - 1)) / kElementBytes, tile.values);
    const int tail = head + ((tile.values - head) & -kPerVector);
    BlockCopy::start(values_ + head, from + head, (tail - head) * kElementBytes);

    // A warp with little else to do fetches the odd elements at both ends.
    const int odd = (thread_index() + 2 * kWarp) % kBlockThreads;
    const int at = odd < head ? odd : tail + odd - head;
    if (at < tile.values) values_[at] = from[at];
  }

  [[nodiscard]] ShortExtent* extents() const { return extents_; }

  /// A barrier, after which the values are there.
  static void await() { BlockCopy::await(); }

  [[nodiscard]] auto reader(int64_t /*row*/, int64_t row_start, int64_t index,
                            int64_t /*feature*/) const {
    const Element* first = values_ + static_cast<int>(row_start + index - first_value_);
    return [first](int i) { return Vector<Element, 1>{first[i]}; };
  }

  /// Equal rows of a multiple of 64 bytes would all start in the same banks, so their threads
  /// should set off at different times. The whole warp must call.
  static bool rows_collide(int length) {
    return __all_sync(kWholeWarp, length * kElementBytes % 64 == 0);
  }

 private:
  static constexpr int kElementBytes = sizeof(Element);
  static constexpr int kStorageBytes =
      (kTileSize + kChunk) * kElementBytes + kCacheLineBytes + kVectorBytes;

  // Values fill the storage from the front and extents from the back: more of one means fewer of
  // the other.
  static char* storage() {
    alignas(kCacheLineBytes) __shared__ char bytes[kStorageBytes];
    return bytes;
  }

  int64_t first_value_;
  Element* values_;
  ShortExtent* extents_;
};

}  // namespace serried::cuda
