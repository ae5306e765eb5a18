// A block's tile of a scan or a softmax: where it is, and its values in shared memory.
#pragma once

#include "ops/scan/cuda/arguments.h"
#include "ops/scan/tuning.h"
#include "runtime/cuda/global.cuh"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// A tile's values in shared memory, by feature and place. Runs are padded, so that threads meet
/// different banks whether they take a run each, or neighbouring places and features.
template <class Value, int kWidth>
struct TileStorage {
  static constexpr int kPlaces = kScanTileElements / kWidth;
  static constexpr int kRuns = kPlaces / kScanGroup;
  static constexpr int kPitch = kScanGroup + 1;

  static Value* at(int feature, int place) {
    return &dynamic_storage<Value>() + feature * (kRuns * kPitch + kWarp / kWidth) + place +
           place / kScanGroup;
  }
};

/// Moves a tile between global memory and the TileStorage. kWidth warps share kChunk places, and
/// each thread takes one feature at every kScanGroup-th of them. Where all memory is known to be
/// packed, leaving out the search for rows saves a third of the time to compile.
template <class Value, int kWidth, bool kPacked>
class TileMover {
 public:
  /// Moves only the tile's places from `begin` up to `end`.
  TileMover(const ScanLayout& layout, const RowMemory& memory, const Tile& tile, int begin, int end)
      : rows_(layout.rows),
        memory_(memory),
        low_(greater(tile.first_row - 1, 0L)),
        high_(tile.first_row + tile.rows - 1) {
    const int place = own_chunk() * kChunk + thread_index() % (kWarp * kWidth) / kWidth;
    storage_ = TileStorage<Value, kWidth>::at(own_feature(), place);
    first_place_ = tile.first_value + place;
    const auto steps_to = [&](int64_t at) {
      return static_cast<int>(clamped<int64_t>(at - place + kScanGroup - 1, 0, kChunk) /
                              kScanGroup);
    };
    begin_ = steps_to(begin);
    end_ = steps_to(end);
    in_tile_ = end_ > 0;
    if (begin_ >= end_) return;
    if (kPacked || memory.packed) {
      stretch_ = memory.from_place(rows_, first_place_, own_feature());
      return;
    }
    // All of a thread's places may still lie in, or behind, one row.
    const int64_t row = rows_.row_at(first_place_, low_, high_, SerialProbe{});
    straight_ = rows_.start(row + 1) > first_place_ + (end_ - 1) * kScanGroup &&
                memory.is_straight(rows_, row);
    if (!straight_) return;
    const Extent extent = rows_.extent(row);
    end_ = lesser(end_, steps_to(extent.start + extent.length - tile.first_value));
    stretch_ = memory.from_index(rows_, row, extent, first_place_ - extent.start, own_feature());
  }

  static int own_chunk() { return block_warp() / kWidth; }
  static int own_feature() { return thread_index() % kWidth; }

  /// Loads from the tile's first place on, whatever `begin` was. What lies outside the rows becomes
  /// 0.
  template <class In>
  void load() const {
    if (!__any_sync(kWholeWarp, in_tile_)) return;
    if (is_straight()) {
      int64_t next = stretch_.address;
      load_in_batches<In, sizeof(In) == 8 ? kScanLoads / 2 : kScanLoads>([&](int i, In& loaded) {
        if (i < end_) loaded = load_global<In>(next);
        next += kScanGroup * stretch_.step;
      });
    } else {
      load_in_batches<In, kScanScatteredLoads>([&](int i, In& loaded) {
        if (const int64_t at = i < end_ ? address(i) : 0; at != 0) loaded = load_global<In>(at);
      });
    }
  }

  /// Stores `change(value)`.
  template <class Out, class Change>
  void store(Change change) const {
    const auto store_one = [&](int i, int64_t address) {
      store_global(address, convert<Out>(change(storage_[i * kPitch])));
    };
    if (is_straight()) {
      int64_t next = stretch_.address + begin_ * (kScanGroup * stretch_.step);
#pragma unroll 8
      for (int i = begin_; i < end_; ++i, next += kScanGroup * stretch_.step) store_one(i, next);
      return;
    }
#pragma unroll 1
    for (int i = begin_; i < end_; ++i) {
      if (const int64_t at = address(i); at != 0) store_one(i, at);
    }
  }

 private:
  static constexpr int kPitch = TileStorage<Value, kWidth>::kPitch;

  /// The warp decides together, since going both ways would double its wait.
  [[nodiscard]] bool is_straight() const { return kPacked || __all_sync(kWholeWarp, straight_); }

  [[nodiscard]] int64_t address(int i) const {
    return address_at(rows_, memory_, first_place_ + i * kScanGroup, own_feature(), low_, high_);
  }

  template <class In, int kAtOnce, class Load>
  void load_in_batches(Load load_one) const {
#pragma unroll 1
    for (int first = 0; first < kScanGroup; first += kAtOnce) {
      In loaded[kAtOnce] = {};
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) load_one(first + n, loaded[n]);
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) storage_[(first + n) * kPitch] = convert<Value>(loaded[n]);
    }
  }

  const DirectedRows& rows_;
  const RowMemory& memory_;
  int64_t low_;
  int64_t high_;
  Value* storage_;
  int64_t first_place_;
  int begin_;
  int end_;
  bool in_tile_;
  bool straight_ = true;
  Stretch stretch_{};
};

}  // namespace serried::cuda
