// The work of a panel tile. Shared memory holds it as the whole has it. Global memory sees only
// vectors: along the rows on the side of the whole, and along each part on the other.
#pragma once

#include "ops/copy/panels.h"
#include "ops/copy/tuning.h"
#include "rows/cuda/packet.cuh"
#include "runtime/cuda/block.cuh"

namespace serried::cuda {

struct PanelStorage {
  PanelColumn columns[kCopyTuning.slab_columns];
  alignas(kVectorBytes) char values[kCopyTuning.panel_bytes];
};

template <class Cast, bool kJoins>
class PanelMover {
  using Whole = Either<kJoins, typename Cast::To, typename Cast::From>;
  using Part = Either<kJoins, typename Cast::From, typename Cast::To>;

  static constexpr int kWholeBytes = sizeof(Whole);
  static constexpr int kPartBytes = sizeof(Part);
  static constexpr int kPerVector = kVectorBytes / kPartBytes;
  /// A complex number may straddle a vector's boundary.
  static constexpr int kPerItem = alignof(Part) == kPartBytes ? kPerVector : 1;

  // An item may not span columns, so the widest slab must have room for a vector's worth of rows.
  static_assert(kPerItem * (kCopyTuning.slab_columns * kWholeBytes + kVectorBytes) +
                    2 * kVectorBytes <=
                kCopyTuning.panel_bytes);

 public:
  PanelMover(PanelStorage& storage, const PanelTile& tile, const CopyCall& call)
      : tile_(tile),
        staging_(tile.column_count * kWholeBytes, tile.row_step, kPartBytes),
        columns_(storage.columns),
        values_(storage.values + (tile.whole & (kVectorBytes - 1))),
        factor_(Cast::factor(call.scales, tile.member)),
        rounding_(call.rounding) {}

  /// The whole block calls.
  void move() const {
    PanelColumn column{};
    if (thread_index() < tile_.column_count) column = tile_.columns[thread_index()];
    if constexpr (!kJoins) move_whole();
    column.address = tile_.part_address(column, kPartBytes);
    columns_[thread_index()] = column;
    if constexpr (!kJoins) await_vector_copies();
    const bool odd =
        kPerItem > 1 && (tile_.rows % kPerItem != 0 || column.address % kVectorBytes != 0);
    if (__syncthreads_or(column.width > 0 && odd)) {
      move_parts<Items::vectors_amid_ends>();
      move_parts<Items::ends>();
    } else {
      move_parts<Items::vectors>();
    }
    if constexpr (kJoins) {
      __syncthreads();
      move_whole();
    }
  }

 private:
  enum class Items : unsigned char {
    vectors,  ///< aligned vectors, where every part has nothing else
    vectors_amid_ends,
    ends,  ///< the elements before and after a part's vectors
  };

  /// Elements of a part, from its `first` in the tile on.
  struct Item {
    PanelColumn part;
    int first;
    bool exists;

    [[nodiscard]] int64_t address() const { return part.address + first * kPartBytes; }
  };

  /// Each column stands for the same number of items, so no search is needed for an item's part.
  template <Items kItems>
  [[nodiscard]] Item item(uint32_t index) const {
    const uint32_t column =
        kItems == Items::ends ? index / (2 * kPerItem) : index * kPerItem >> tile_.band_shift;
    const PanelColumn part = columns_[lesser(static_cast<int>(column), tile_.column_count - 1)];
    const int size = tile_.rows * part.width;
    const int head = kItems == Items::vectors
                         ? 0
                         : (-static_cast<uint32_t>(part.address) % kVectorBytes) / kPartBytes;
    if constexpr (kItems == Items::ends) {
      int first = static_cast<int>(index % (2 * kPerItem));
      if (first >= head) first += greater(size - head, 0) & -kPerItem;
      return {part, first, column == part.first && first < size};
    } else {
      const int first =
          head + static_cast<int>(index * kPerItem) - (part.first << tile_.band_shift);
      return {part, first, first + kPerItem <= size};
    }
  }

  /// Calls `visit(i, the i-th element's place in shared memory)`.
  template <Items kItems, int kCount, class Visit>
  void for_each_cell(const Item& item, Visit visit) const {
    const int width = item.part.width;
    const int row = item.part.by_width.divide(item.first);
    const int column = item.first - row * width;
    const int wrap = staging_.pitch - width * kWholeBytes;
    const int group_end = ((row | (kPerVector - 1)) + 1) * width - item.first;
    int offset = staging_.row_offset(row) + (item.part.first + column) * kWholeBytes;
    int row_end = width - column;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i > 0 && i == row_end) {
        offset += wrap;
        row_end += width;
      }
      if (kItems == Items::vectors_amid_ends && i > 0 && i == group_end) offset += staging_.gap;
      visit(i, reinterpret_cast<Whole*>(values_ + offset)[i]);
    }
  }

  template <Items kItems>
  void move_parts() const {
    constexpr int kCount = kItems == Items::ends ? 1 : kPerItem;
    constexpr int kLoads = !kJoins                                  ? 1
                           : kCount > 8 || kItems != Items::vectors ? kPartLoads / 2
                                                                    : kPartLoads;
    const int count = kItems == Items::ends ? tile_.column_count * 2 * kPerItem
                                            : (tile_.column_count << tile_.band_shift) / kCount;
#pragma unroll 1
    for (int first = thread_index(); first < count; first += kLoads * kBlockThreads) {
      Packet<Part, kCount> packets[kLoads]{};
      if constexpr (kJoins) {
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
          const Item own = item<kItems>(first + i * kBlockThreads);
          if (own.exists) packets[i] = load_global<Packet<Part, kCount>>(own.address());
        }
      }
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const Item own = item<kItems>(first + i * kBlockThreads);
        if (own.exists) exchange<kItems, kCount>(own, packets[i]);
      }
    }
  }

  /// Spreads a loaded packet over shared memory, or gathers one from there and stores it.
  template <Items kItems, int kCount>
  void exchange(const Item& item, const Packet<Part, kCount>& loaded) const {
    Unpacked<Part, kCount> elements;
    if constexpr (kJoins) {
      elements = bit_cast<Unpacked<Part, kCount>>(loaded);
      for_each_cell<kItems, kCount>(item, [&](int i, Whole& cell) {
        cell = Cast::apply(elements.at[i], factor_, rounding_);
      });
    } else {
      for_each_cell<kItems, kCount>(item, [&](int i, const Whole& cell) {
        elements.at[i] = Cast::apply(cell, factor_, rounding_);
      });
      store_global(item.address(), bit_cast<Packet<Part, kCount>>(elements));
    }
  }

  /// Bytes that follow each other in both memories: a row or, if rows adjoin, all up to a gap.
  struct Run {
    int64_t address;
    char* staged;
    int bytes;  ///< Not positive past the last run.
    int head;   ///< Before the first aligned vector.
  };

  void move_whole() const {
    const int row_bytes = tile_.column_count * kWholeBytes;
    const int run_rows = tile_.row_step != row_bytes ? 1
                         : staging_.gap != 0         ? kPerVector
                                                     : tile_.rows;
    const int runs = ceil_div(tile_.rows, run_rows);
    const int run_bytes = run_rows * row_bytes;
    const auto run_at = [&](int index) {
      const int row = index * run_rows;
      const int64_t address = tile_.whole + row * tile_.row_step;
      return Run{address, values_ + staging_.row_offset(row),
                 lesser(tile_.rows - row, run_rows) * row_bytes,
                 static_cast<int>(-address) & (kVectorBytes - 1)};
    };
    move_run_vectors(runs, run_bytes / kVectorBytes, run_at);
    const int64_t all_bounds =
        tile_.whole | run_rows * tile_.row_step | run_bytes | tile_.rows * row_bytes;
    if (all_bounds % kVectorBytes != 0) move_run_ends(runs, run_bytes, run_at);
  }

  template <class RunAt>
  static void move_run_vectors(int runs, int per_run, RunAt run_at) {
    const SmallDivisor by_run = SmallDivisor::of(greater(per_run, 1));
#pragma unroll 2
    for (int item = thread_index(); item < runs * per_run; item += kBlockThreads) {
      const int index = by_run.divide(item);
      const Run run = run_at(index);
      const int at = run.head + (item - index * per_run) * kVectorBytes;
      if (at + kVectorBytes > run.bytes) continue;
      using Bytes = Packet<uint8_t, kVectorBytes>;
      if constexpr (kJoins) {
        store_global(run.address + at, *reinterpret_cast<const Bytes*>(run.staged + at));
      } else {
        start_vector_copy(run.staged + at, in_global<Bytes>(run.address + at));
      }
    }
  }

  /// What lies before and after each run's vectors.
  template <class RunAt>
  static void move_run_ends(int runs, int run_bytes, RunAt run_at) {
    constexpr int kUnitBytes = alignof(Whole);
    using Unit =
        Either<kUnitBytes == kWholeBytes, Whole, Either<kUnitBytes == 4, uint32_t, uint64_t>>;
    constexpr int kLoads = kJoins ? 1 : kCopyElementLoads;
    const int per_run = lesser(run_bytes, 2 * (kVectorBytes - kUnitBytes)) / kUnitBytes;
    const SmallDivisor by_run = SmallDivisor::of(per_run);
#pragma unroll 1
    for (int first = thread_index(); first < runs * per_run; first += kLoads * kBlockThreads) {
      Unit units[kLoads]{};
      Unit* cells[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const int item = first + i * kBlockThreads;
        const int index = by_run.divide(item);
        const Run run = run_at(index);
        int at = (item - index * per_run) * kUnitBytes;
        if (at >= run.head) at += greater(run.bytes - run.head, 0) & -kVectorBytes;
        const bool exists = at < run.bytes;
        cells[i] = exists ? reinterpret_cast<Unit*>(run.staged + at) : nullptr;
        if (exists && kJoins) store_global(run.address + at, *cells[i]);
        if (exists && !kJoins) units[i] = load_global<Unit>(run.address + at);
      }
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        if (!kJoins && cells[i] != nullptr) *cells[i] = units[i];
      }
    }
  }

  const PanelTile& tile_;
  PanelStaging staging_;
  PanelColumn* columns_;
  char* values_;
  typename Cast::Factor factor_;
  Rounding rounding_;
};

}  // namespace serried::cuda
