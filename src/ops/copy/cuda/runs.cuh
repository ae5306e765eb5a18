// The work of a row tile. Each thread brings a run of elements, which may be empty or fill the
// tile. The block then shares all of them out evenly: first the vectors that are aligned in the
// destination, then the elements that are left.
#pragma once

#include "ops/copy/rules.h"
#include "ops/copy/tuning.h"
#include "rows/cuda/packet.cuh"
#include "runtime/cuda/block.cuh"

namespace serried::cuda {

/// Stands in for a cast where there is no source. Its factor is the value.
template <class Element>
struct Fill {
  using From = Element;
  using To = Element;
  using Factor = Element;

  static To apply(From /*x*/, Factor value, Rounding /*rounding*/) { return value; }
};

template <class Cast>
class RunMover {
  using From = typename Cast::From;
  using To = typename Cast::To;
  using Factor = typename Cast::Factor;

  static constexpr int kFromBytes = sizeof(From);
  static constexpr int kToBytes = sizeof(To);
  static constexpr int kPerVector = kVectorBytes / greater(kFromBytes, kToBytes);
  static constexpr bool kLoads = !kSame<Cast, Fill<To>>;

  struct Run {
    Ends start;  ///< The address of its first vector or, if it has a route, of its row.
    int64_t first;
    Route route;
    int head;  ///< Elements before the vectors.
    int body;  ///< Elements in the vectors.
    Factor factor;
  };

 public:
  struct Storage {
    Run runs[kBlockThreads];
    // How many come before each run.
    int vectors[kBlockThreads];
    int elements[kBlockThreads];
  };

  RunMover(Storage& storage, int runs, const void* table, Rounding rounding)
      : storage_(storage), runs_(runs), table_(table), rounding_(rounding) {}

  /// The whole block calls. The thread's run is the elements of `row` from `first` up to `end`.
  void move(const CopyRow& row, int64_t first, int64_t end, Factor factor) {
    const auto length = static_cast<int>(greater(end - first, 0L));
    Run run{row.start, first, row.route, 0, 0, factor};
    if (length > 0 && row.route.count == 0) find_vectors(run, length, row.length - end);
    const uint64_t counts = uint64_t{1U * run.body / kPerVector} << 32 | (length - run.body);
    const BlockSums sums = scan_block(counts);
    if (thread_index() < runs_) {
      storage_.runs[thread_index()] = run;
      storage_.vectors[thread_index()] = static_cast<int>((sums.through_own - counts) >> 32);
      storage_.elements[thread_index()] = static_cast<int>(sums.through_own - counts);
    }

    const bool loose = kLoads && run.body > 0 && run.start.from % (kPerVector * kFromBytes) != 0;
    if (__syncthreads_or(loose)) {
      move_vectors<LoosePacket<From, kPerVector>>(static_cast<int>(sums.all >> 32));
    } else {
      move_vectors<AlignedPacket<From, kPerVector>>(static_cast<int>(sums.all >> 32));
    }
    move_elements(static_cast<int>(sums.all));
  }

 private:
  /// `following` elements of the source's row lie past the run.
  static void find_vectors(Run& run, int length, int64_t following) {
    constexpr Ends kElement{kFromBytes, kToBytes};
    run.start = run.start + kElement * run.first;
    const int alignment =
        length * kToBytes >= kLongCopyRowBytes ? kCacheLineBytes : kPerVector * kToBytes;
    const int gap = static_cast<int>(-run.start.to) & (alignment - 1);
    run.head = gap % kToBytes == 0 ? lesser(gap / kToBytes, length) : length;
    run.start = run.start + kElement * run.head;
    int usable = length - run.head;
    if constexpr (kLoads && LoosePacket<From, kPerVector>::kShifts) {
      if (run.start.from % 4 != 0 && following < 3) usable = greater(usable - 3, 0);
    }
    run.body = usable & -kPerVector;
  }

  /// The runs that hold a thread's items from `first` on, given how many items come before each.
  template <int kItems>
  void find_runs(int first, const int* before, int (&runs)[kItems]) const {
#pragma unroll 1
    for (int left = runs_; left > 1; left -= left / 2) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        if (before[runs[i] + left / 2] <= first + i * kBlockThreads) runs[i] += left / 2;
      }
    }
  }

  template <class Loaded>
  void move_vectors(int count) const {
    constexpr int kVectors = sizeof(Loaded) <= 4 ? 2 * kCopyVectorLoads : kCopyVectorLoads;
#pragma unroll 1
    for (int first = thread_index(); first < count; first += kVectors * kBlockThreads) {
      Loaded loaded[kVectors]{};
      int runs[kVectors]{};
      const auto offset = [&](int i) {
        return (first + i * kBlockThreads - storage_.vectors[runs[i]]) * kPerVector;
      };
      find_runs(first, storage_.vectors, runs);
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        if (kLoads && first + i * kBlockThreads < count)
          loaded[i].load(storage_.runs[runs[i]].start.from + offset(i) * kFromBytes);
      }
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        if (first + i * kBlockThreads >= count) break;
        const Run& run = storage_.runs[runs[i]];
        store_global(run.start.to + offset(i) * kToBytes,
                     cast_packet<Cast, kPerVector>(loaded[i].get(), run.factor, rounding_));
      }
    }
  }

  [[nodiscard]] Ends element_address(const Run& run, int index) const {
    if (run.route.count != 0) return run.start + run.route.offset(table_, run.first + index);
    const int offset = index - run.head + (index < run.head ? 0 : run.body);
    return run.start + Ends{offset * kFromBytes, offset * kToBytes};
  }

  void move_elements(int count) const {
#pragma unroll 1
    for (int first = thread_index(); first < count; first += kCopyElementLoads * kBlockThreads) {
      // All addresses come first: a route's loads would wait behind those of the elements.
      Ends addresses[kCopyElementLoads]{};
      int runs[kCopyElementLoads]{};
      find_runs(first, storage_.elements, runs);
#pragma unroll
      for (int i = 0; i < kCopyElementLoads; ++i) {
        const int item = first + i * kBlockThreads;
        if (item >= count) break;

        addresses[i] = element_address(storage_.runs[runs[i]], item - storage_.elements[runs[i]]);
      }
      From loaded[kCopyElementLoads]{};
#pragma unroll
      for (int i = 0; i < kCopyElementLoads; ++i) {
        if (kLoads && first + i * kBlockThreads < count)
          loaded[i] = load_global<From>(addresses[i].from);
      }
#pragma unroll
      for (int i = 0; i < kCopyElementLoads; ++i) {
        if (first + i * kBlockThreads >= count) break;
        store_global(addresses[i].to,
                     Cast::apply(loaded[i], storage_.runs[runs[i]].factor, rounding_));
      }
    }
  }

  Storage& storage_;
  int runs_;
  const void* table_;
  Rounding rounding_;
};

}  // namespace serried::cuda
