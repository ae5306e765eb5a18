// Reads a tile straight from global memory. A loader hands out readers: `reader(i)` is place i of
// one piece of one row, for the kFeatures features that the thread holds.
#pragma once

#include "rows/cuda/packet.cuh"
#include "rows/cuda/tile_plan.cuh"
#include "rows/tuning.h"
#include "runtime/cuda/global.cuh"

namespace serried::cuda {

/// Walk::offset() for the places of one piece. Two axes, the usual case, need only 32-bit division.
class PieceWalk {
 public:
  PieceWalk(const Walk& walk, int64_t index)
      : walk_(walk), index_(index), two_axes_(walk.axes.count == 2) {
    const Divisor inner = walk.axes.sizes[0];
    const int64_t runs = inner.divide(index);
    stride_ = walk.strides.along[0];
    jump_ = walk.strides.along[1] - inner.value * stride_;
    first_ = index * stride_ + runs * jump_;
    first_run_ = static_cast<int>(lesser((runs + 1) * inner.value - index, int64_t{kChunk}));
    multiplier_ =
        inner.value > kChunk ? 0 : static_cast<uint32_t>(inner.multiplier >> 32 >> inner.shift) + 1;
  }

  [[nodiscard]] int64_t offset(int i) const {
    if (!two_axes_) return walk_.offset(index_ + i);
    const uint32_t jumps = i < first_run_ ? 0 : 1 + __umulhi(i - first_run_, multiplier_);
    return first_ + i * stride_ + jumps * jump_;
  }

 private:
  const Walk& walk_;
  int64_t index_;
  bool two_axes_;
  int64_t stride_;
  int64_t jump_;  ///< From the end of one run along the inner axis to the start of the next.
  int64_t first_;
  int first_run_;
  uint32_t multiplier_;
};

/// Reads the rows that StagedLoader cannot. `kAcross` threads sit side by side, each with `kEach`
/// features.
template <class ElementType, Access kAccess, int kAcross, int kEach>
class DirectLoader {
 public:
  using Element = ElementType;
  static constexpr int kWidth = kAcross;
  static constexpr int kFeatures = kEach;
  static constexpr bool kLoadsPackets = kAccess == Access::vectors;
  static constexpr int kTileSize = kMaxTileSize;
  static constexpr int kLoads =
      kAccess == Access::vectors  ? lesser<int>(kLoadedBytes / (kEach * sizeof(Element)), kLanes)
      : kEach > 1                 ? greater(kGatheredLoads / kEach, 1)
      : kAccess == Access::walked ? kPanelLoads
                                  : lesser<int>(kLoadedBytes / sizeof(Element), kLanes);
  static constexpr int kLeastBlocks =
      kAccess == Access::vectors || kEach > 1 ? kPanelBlocks : kDirectBlocks;
  static constexpr int kFittingStateBytes = kLoadsPackets && kEach >= 8 ? 32 : 16;
  static constexpr int kSerialLoads = lesser(kLoads, kPanelLoads);

  DirectLoader(const Source& source, const Tile& /*tile*/) : source_(source) {}

  [[nodiscard]] static ShortExtent* extents() {
    __shared__ ShortExtent extents[kDirectTileRows];
    return extents;
  }

  static void await() { __syncthreads(); }
  static bool rows_collide(int /*length*/) { return false; }

  /// Features past the last one read as the last one.
  [[nodiscard]] auto reader(int64_t row, int64_t row_start, int64_t index, int64_t feature) const {
    using Item = Features<Element, kEach, kLoadsPackets>;
    const auto* first =
        static_cast<const Element*>(source_.first_value(row, row_start, sizeof(Element)));
    __builtin_assume(__isGlobal(first));
    const int64_t stride = source_.walk.strides.along[0];
    if constexpr (kAccess == Access::adjacent) {
      return [at = first + index](int i) { return Item{{{at[i]}}}; };
    } else if constexpr (kAccess == Access::vectors) {
      first += index * stride + lesser(feature, source_.features - kEach);
      // With a step of 32 bits, one instruction gives an address, and none is held in registers.
      const auto step = static_cast<int32_t>(stride * sizeof(Element));
      return [bytes = reinterpret_cast<const char*>(first), step](int i) {
        return *reinterpret_cast<const Item*>(bytes + int64_t{i} * step);
      };
    } else {
      struct {
        const Element* at[kEach];
      } columns;
#pragma unroll
      for (int f = 0; f < kEach; ++f) {
        columns.at[f] = first + source_.feature_offset(lesser(feature + f, source_.features - 1));
      }
      return [columns, stride, index, walk = PieceWalk(source_.walk_of(row), index)](int i) {
        const int64_t offset = kAccess == Access::walked ? walk.offset(i) : (index + i) * stride;
        Item item;
#pragma unroll
        for (int f = 0; f < kEach; ++f) item.held.at[f] = columns.at[f][offset];
        return item;
      };
    }
  }

 private:
  const Source& source_;
};

}  // namespace serried::cuda
