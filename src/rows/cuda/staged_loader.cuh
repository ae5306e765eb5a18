// Reads a tile through shared memory.
#pragma once

#include "rows/cuda/packet.cuh"
#include "rows/cuda/tile_plan.cuh"
#include "rows/tuning.h"
#include "runtime/cuda/block.cuh"
#include "runtime/cuda/global.cuh"

namespace serried::cuda {

/// A tile's values in shared memory, with `kEach` features at each place. They fill the storage
/// from the front, and the rows' extents from the back: more of one means fewer of the other.
template <class ElementType, int kEach>
class StagedValues {
 public:
  using Element = ElementType;
  static constexpr int kWidth = 1;
  static constexpr int kFeatures = kEach;
  static constexpr bool kLoadsPackets = true;
  static constexpr int kLoads = kSharedLoads;
  static constexpr int kSerialLoads = kSharedSerialLoads;

  StagedValues(char* storage, int bytes, const Tile& tile)
      : first_value_(tile.first_value),
        values_(reinterpret_cast<Element*>(storage)),
        extents_(reinterpret_cast<ShortExtent*>(storage + bytes) - tile.rows) {}

  [[nodiscard]] Element* values() const { return values_; }
  [[nodiscard]] ShortExtent* extents() const { return extents_; }

  [[nodiscard]] auto reader(int64_t /*row*/, int64_t row_start, int64_t index,
                            int64_t /*feature*/) const {
    const auto* first = reinterpret_cast<const Features<Element, kEach>*>(values_) +
                        static_cast<int>(row_start + index - first_value_);
    return [first](int i) { return first[i]; };
  }

  /// Equal rows of a multiple of 64 bytes would all start in the same banks, so their threads
  /// should set off at different times. The whole warp must call.
  static bool rows_collide(int length) {
    return __all_sync(kWholeWarp, length * kEach * sizeof(Element) % 64 == 0);
  }

 private:
  int64_t first_value_;
  Element* values_;
  ShortExtent* extents_;
};

/// Reads rows that follow each other in memory. The block copies the tile to shared memory in whole
/// vectors, without waiting for the offsets, and so the length of a row costs no bandwidth.
template <class Element, int kEach>
class StagedLoader : public StagedValues<Element, kEach> {
 public:
  static constexpr int kTileSize = staged_tiling(kEach * sizeof(Element)).size;
  static constexpr int kLeastBlocks = kEach == 1 ? kStagedBlocks : kDirectBlocks;

  StagedLoader(const Source& source, const Tile& tile)
      : StagedLoader(static_cast<const Element*>(source.data) + tile.first_value * kEach, tile) {}

  /// A barrier, after which the values are there.
  static void await() { BlockCopy::await(); }

 private:
  static constexpr int kElementBytes = sizeof(Element);
  static constexpr int kStorageBytes =
      (kTileSize + kChunk) * kEach * kElementBytes + kCacheLineBytes + kVectorBytes;

  static int skew_of(const Element* from) {
    return static_cast<int>(reinterpret_cast<uint64_t>(from) % kCacheLineBytes);
  }

  StagedLoader(const Element* from, const Tile& tile)
      : StagedValues<Element, kEach>(storage() + skew_of(from), kStorageBytes - skew_of(from),
                                     tile) {
    // Whole aligned vectors are copied in the background.
    constexpr int kPerVector = kVectorBytes / kElementBytes;
    const int count = tile.values * kEach;
    const int head = lesser((-skew_of(from) & (kVectorBytes - 1)) / kElementBytes, count);
    const int tail = head + ((count - head) & -kPerVector);
    BlockCopy::start(this->values() + head, from + head, (tail - head) * kElementBytes);

    // A warp with little else to do fetches the odd elements at both ends.
    const int odd = (thread_index() + 2 * kWarp) % kBlockThreads;
    const int at = odd < head ? odd : tail + odd - head;
    if (at < count) this->values()[at] = from[at];
  }

  static char* storage() {
    alignas(kCacheLineBytes) __shared__ char bytes[kStorageBytes];
    return bytes;
  }
};

}  // namespace serried::cuda
