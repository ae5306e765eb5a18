// A block's tile of a scan or a softmax: where it is, and its values in shared memory.
#pragma once

#include "ops/scan/cuda/arguments.h"
#include "ops/scan/tuning.h"
#include "runtime/cuda/global.cuh"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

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

/// Brings a later tile's values and offsets into the cache. A block spends most of its life on
/// other things than loading, and those that wait for it should not wait for slow loads as well.
inline void prefetch_tile(const ScanArguments& arguments, int64_t index) {
  const ScanLayout& layout = arguments.layout;
  if (index >= arguments.tiles || arguments.places_per_cache_line == 0) return;
  const Cut from = arguments.cuts[index];
  const Cut to = arguments.cuts[index + 1];
  const int64_t end = lesser(to.value, from.value + kScanTileElements);
#pragma unroll 1
  for (int64_t place = from.value + thread_index() * arguments.places_per_cache_line; place < end;
       place += kBlockThreads * arguments.places_per_cache_line)
    prefetch(in_global<int>(layout.in.from_place(layout.rows, place, 0).address));
  const int64_t row = from.row + thread_index() * (kCacheLineBytes / sizeof(int64_t));
  if (const IndexArray& offsets = layout.rows.rows.offsets;
      offsets.data != nullptr && row <= to.row)
    prefetch(offsets.address(layout.rows.reverse ? layout.rows.count - row : row));
}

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
  TileMover(const ScanLayout& layout, const RowMemory& memory, const Tile& tile,
            int64_t first_feature, int begin, int end)
      : rows_(layout.rows),
        memory_(memory),
        feature_(first_feature + own_feature()),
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
    end_ = feature_ < layout.features ? steps_to(end) : 0;
    if (begin_ >= end_) return;
    if (kPacked || memory.packed) {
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

  static int own_chunk() { return block_warp() / kWidth; }
  static int own_feature() { return thread_index() % kWidth; }

  /// Loads from the tile's first place on, whatever `begin` was.
  template <class In>
  void load() const {
    if (!__any_sync(kWholeWarp, end_ > 0)) return;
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
    return address_at(rows_, memory_, first_place_ + i * kScanGroup, feature_, low_, high_);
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
  int64_t feature_;
  int64_t low_;
  int64_t high_;
  Value* storage_;
  int64_t first_place_;
  int begin_;
  int end_;
  bool straight_ = true;
  Stretch stretch_{};
};

}  // namespace serried::cuda
