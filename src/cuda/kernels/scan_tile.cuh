// A block's tile of a scan or a softmax: where it is, and its values in shared memory.
#pragma once

#include "cuda/kernels/global.cuh"
#include "cuda/kernels/scan_arguments.h"
#include "cuda/kernels/tile_plan.cuh"

namespace serried::cuda {

/// Finds the tiles, and clears what blocks will wait on.
__global__ void prepare_scan(const __grid_constant__ ScanArguments arguments) {
  await_previous_kernel();
  const int64_t threads = int64_t{gridDim.x} * kBlockThreads;
  for (int64_t i = grid_thread_index(); i < arguments.word_count; i += threads)
    arguments.words[i] = 0;
  if (grid_thread_index() == 0 && arguments.counters != nullptr) *arguments.counters = {};
  if (arguments.cuts != nullptr)
    find_own_cut(arguments.layout.rows, arguments.tiling, arguments.tiles + 1, arguments.cuts);
}

inline void report_bad_offsets(const ScanArguments& arguments) {
  if (arguments.counters != nullptr)
    *static_cast<volatile uint32_t*>(&arguments.counters->broken) = 1;
}

inline Tile scan_tile(const ScanArguments& arguments, int64_t index) {
  const DirectedRows& rows = arguments.layout.rows;
  const bool found = arguments.cuts != nullptr;
  const Cut from = found ? arguments.cuts[index] : Cut{0, rows.start(0)};
  const Cut to = found ? arguments.cuts[index + 1] : Cut{rows.count, rows.start(rows.count)};
  const Tile tile(from, to, arguments.tiling);
  if (tile.rows != to.row - from.row) report_bad_offsets(arguments);
  return tile;
}

/// The values, by feature and place. Runs are padded, so that threads meet different banks whether
/// they take a run each, or neighbouring places and features.
template <class Value, int kWidth>
struct TileRoom {
  static constexpr int kPlaces = kScanTileElements / kWidth;
  static constexpr int kRuns = kPlaces / kScanGroup;
  static constexpr int kPitch = kScanGroup + 1;

  static Value* at(int feature, int place) {
    return &dynamic_room<Value>() + feature * (kRuns * kPitch + kWarp / kWidth) + place +
           place / kScanGroup;
  }
};

/// Moves a tile between memory and the room. kWidth warps share kChunk places, and each thread
/// takes one feature at every kScanGroup-th of them.
template <class Value, int kWidth>
class TileMover {
 public:
  /// Only the tile's places from `begin` up to `end`.
  TileMover(const ScanLayout& layout, const RowMemory& memory, const Tile& tile,
            int64_t first_feature, int begin, int end)
      : rows_(layout.rows),
        memory_(memory),
        feature_(first_feature + own_feature()),
        low_(greater(tile.first_row - 1, 0L)),
        high_(tile.first_row + tile.rows - 1) {
    const int place = own_span() * kChunk + thread_index() % (kWarp * kWidth) / kWidth;
    room_ = TileRoom<Value, kWidth>::at(own_feature(), place);
    first_place_ = tile.first_value + place;
    const auto steps_to = [&](int64_t at) {
      return static_cast<int>(clamped<int64_t>(at - place + kScanGroup - 1, 0, kChunk) /
                              kScanGroup);
    };
    begin_ = steps_to(begin);
    end_ = feature_ < layout.features ? steps_to(end) : 0;
    if (begin_ >= end_) return;
    if (memory.packed) {
      stretch_ = memory.from_place(rows_, first_place_, feature_);
      return;
    }
    // All of a thread's places may still lie in, or behind, one row.
    const int64_t row = rows_.row_at(first_place_, low_, high_, SerialProbe{});
    straight_ = rows_.start(row + 1) > first_place_ + (end_ - 1) * kScanGroup &&
                memory.is_straight(rows_, row);
    if (!straight_) return;
    const Extent extent = rows_.extent(row);
    end_ = lesser(end_, steps_to(extent.start + extent.length - tile.first_value));
    stretch_ = memory.from_index(rows_, row, extent, first_place_ - extent.start, feature_);
  }

  static int own_span() { return block_warp() / kWidth; }
  static int own_feature() { return thread_index() % kWidth; }

  template <class In>
  void load() const {
    if (is_whole()) return load_some<In, sizeof(In) == 8 ? kScanGroup / 2 : kScanGroup, true>();
    load_some<In, kScanSomeLoads, false>();
  }

  /// Stores `change(value)`.
  template <class Out, class Change>
  void store(Change change) const {
    const auto store_one = [&](int i, int64_t address) {
      store_global(address, convert<Out>(change(room_[i * kPitch])));
    };
    if (is_whole()) {
#pragma unroll 8
      for (int i = 0; i < kScanGroup; ++i) store_one(i, along(i));
      return;
    }
#pragma unroll 1
    for (int i = begin_; i < end_; ++i) {
      if (const int64_t at = address(i); at != 0) store_one(i, at);
    }
  }

 private:
  static constexpr int kPitch = TileRoom<Value, kWidth>::kPitch;

  /// The warp decides together, since going both ways would double its wait.
  [[nodiscard]] bool is_whole() const {
    return __all_sync(kWholeWarp, straight_ && begin_ == 0 && end_ == kScanGroup);
  }

  [[nodiscard]] int64_t along(int i) const {
    return stretch_.address + i * (kScanGroup * stretch_.step);
  }

  [[nodiscard]] int64_t address(int i) const {
    return straight_
               ? along(i)
               : address_at(rows_, memory_, first_place_ + i * kScanGroup, feature_, low_, high_);
  }

  template <class In, int kAtOnce, bool kWhole>
  void load_some() const {
#pragma unroll 1
    for (int first = kWhole ? 0 : begin_; first < (kWhole ? kScanGroup : end_); first += kAtOnce) {
      int64_t addresses[kAtOnce];
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n)
        addresses[n] = kWhole ? along(first + n) : first + n < end_ ? address(first + n) : 0;
      In loaded[kAtOnce] = {};
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        if (kWhole || addresses[n] != 0) loaded[n] = load_global<In>(addresses[n]);
      }
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        if (kWhole || first + n < end_) room_[(first + n) * kPitch] = convert<Value>(loaded[n]);
      }
    }
  }

  const DirectedRows& rows_;
  const RowMemory& memory_;
  int64_t feature_;
  int64_t low_;
  int64_t high_;
  Value* room_;
  int64_t first_place_;
  int begin_;
  int end_;
  bool straight_ = true;
  Stretch stretch_{};
};

}  // namespace serried::cuda
