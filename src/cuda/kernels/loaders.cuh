// The ways in which a block reads a tile. A loader hands out readers: `reader(i)` is place i of one
// piece of one row, for the kFeatures features that the thread holds.
#pragma once

#include "cuda/kernels/block_copy.cuh"
#include "cuda/kernels/tile_plan.cuh"

namespace serried::cuda {

template <class Element, int kCount>
struct alignas(sizeof(Element) * kCount) Vector {
  Element at[kCount];
};

/// For rows that follow each other in memory. The block copies the tile to shared memory in whole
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
    const int skew = static_cast<int>(reinterpret_cast<uint64_t>(from) % kLineBytes);
    values_ = reinterpret_cast<Element*>(room() + skew);
    spans_ = reinterpret_cast<RowSpan*>(room() + kRoomBytes) - tile.rows;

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

  [[nodiscard]] RowSpan* spans() const { return spans_; }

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
  static constexpr int kRoomBytes =
      (kTileSize + kChunk) * kElementBytes + kLineBytes + kVectorBytes;

  // Values fill the room from the front and spans from the back: more of one means fewer of the
  // other.
  static char* room() {
    alignas(kLineBytes) __shared__ char bytes[kRoomBytes];
    return bytes;
  }

  int64_t first_value_;
  Element* values_;
  RowSpan* spans_;
};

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

/// For every other row: straight from global memory. `kAcross` threads sit side by side, each with
/// `kEach` features.
template <class ElementType, Access kAccess, int kAcross, int kEach>
class DirectLoader {
 public:
  using Element = ElementType;
  static constexpr int kWidth = kAcross;
  static constexpr int kFeatures = kEach;
  static constexpr int kTileSize = kMaxTileSize;
  static constexpr int kLoads = kAccess == Access::vectors ? kPanelLoads
                                : kEach > 1                ? greater(kGatheredLoads / kEach, 1)
                                : kAccess == Access::walked
                                    ? kPanelLoads
                                    : lesser<int>(kLoadedBytes / sizeof(Element), kLanes);
  static constexpr int kLeastBlocks = kEach == 1 ? kDirectBlocks : kPanelBlocks;
  static constexpr int kSerialLoads = lesser(kLoads, kPanelLoads);

  DirectLoader(const Source& source, const Tile& /*tile*/) : source_(source) {}

  [[nodiscard]] static RowSpan* spans() {
    __shared__ RowSpan spans[kDirectTileRows];
    return spans;
  }

  static void await() { __syncthreads(); }
  static bool rows_collide(int /*length*/) { return false; }

  /// Features past the last one read as the last one.
  [[nodiscard]] auto reader(int64_t row, int64_t row_start, int64_t index, int64_t feature) const {
    using Item = Vector<Element, kEach>;
    const auto* first =
        static_cast<const Element*>(source_.first_value(row, row_start, sizeof(Element)));
    __builtin_assume(__isGlobal(first));
    const int64_t stride = source_.walk.strides.along[0];
    if constexpr (kAccess == Access::adjacent) {
      return [at = first + index](int i) { return Item{at[i]}; };
    } else if constexpr (kAccess == Access::vectors) {
      first += index * stride + lesser(feature, source_.features - kEach);
      return [first, stride](int i) { return *reinterpret_cast<const Item*>(first + i * stride); };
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
        for (int f = 0; f < kEach; ++f) item.at[f] = columns.at[f][offset];
        return item;
      };
    }
  }

 private:
  const Source& source_;
};

}  // namespace serried::cuda
