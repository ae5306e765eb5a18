// What each kind of scan does to a tile's pieces on the CPU.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "ops/scan/cpu/loops.h"
#include "ops/scan/cpu/tile.h"
#include "ops/scan/unbounded_sum.h"

namespace serried::cpu {

// A method says what is done to whole short rows, and in three steps to long ones: `measure` gives
// a chunk's slot, `join` works on all slots of a row, and `apply` gives a chunk's results. Where
// one tile holds the row, `kept` has room for what `measure` may leave for `apply`. Else it is
// null.

template <class Reducer>
class Scanning {
 public:
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;
  static constexpr bool kChecks = kMayOverflow<Reducer>;
  /// The reducer of the totals of chunks.
  using Above = Either<kChecks, UnboundedSum<Value>, Reducer>;
  using Slot = typename Above::State;

  explicit Scanning(const ScanProblem& problem) : mode_(problem.mode) {
    if constexpr (kResumes<Reducer>) {
      loops_ = scan_loops(problem.reducer);
    } else {
      loops_ = float_scan_loops<ScanLoops, Value>();
    }
  }

  void rows(Reads<Value> in, Value* out, std::span<const TileExtent> extents) const {
    if (loops_.rows(mode_, in.values, out, extents)) return;
    if constexpr (kChecks) {
      for (const auto [begin, length] : extents) rescan(in.values + begin, out + begin, length, {});
    }
  }

  /// Only whole chunks are ever added to others.
  [[nodiscard]] Slot measure(Reads<Value> in, int length, Extent /*row*/, Value* /*kept*/) const {
    if (length < kChunk) return start_;
    State total{};
    loops_.measure(mode_, in.values, &total);
    if constexpr (kChecks) {
      return Above::is_finite(total) ? Above::of(total) : rescan(in.values, nullptr, length, {});
    } else {
      return total;
    }
  }

  /// Leaves in each slot what comes before it in its group.
  void join(Slot* slots, Extent row) const {
    for (ChunkLevel level = ChunkLevel::of(row);; level = level.above()) {
      for (int64_t first = 0; first < level.count; first += kScanGroup) {
        Slot running = start_;
        for (int64_t i = first; i < lesser<int64_t>(first + kScanGroup, level.count); ++i)
          running = Above::combine(running, std::exchange(slots[level.first + i], running));
        if (level.is_top()) return;
        slots[level.above().first + first / kScanGroup] = running;
      }
    }
  }

  void apply(Reads<Value> in, Value* out, const LongPiece& piece, const Slot* slots,
             const Value* /*kept*/) const {
    std::array<Slot, kChunkLevels> carries{};
    ChunkLevel level = ChunkLevel::of(piece.extent);
    for (int64_t own = piece.chunk; Slot& carry : carries) {
      carry = own > 0 ? slots[level.first + own] : start_;
      level = level.above();
      own /= kScanGroup;
    }
    const int length = piece.in_tile.length;
    if constexpr (kChecks) {
      std::array<State, kChunkLevels> plain{};
      std::ranges::transform(carries, plain.begin(), &Slot::plain);
      if (!std::ranges::all_of(plain, is_harmless<true, State>) ||
          !loops_.apply(mode_, in.values, out, length, plain.data()))
        rescan(in.values, out, length, std::span(carries).first(levels_before(piece.chunk)));
    } else {
      loops_.apply(mode_, in.values, out, length, carries.data());
    }
  }

 private:
  /// Takes a piece again, where plain floats may have overflowed. Gives its total, and unless `out`
  /// is null writes its results.
  Slot rescan(const Value* in, Value* out, int length, std::span<const Slot> carries) const {
    Slot total = start_;
    for (int first = 0; first < length; first += kScanGroup) {
      Slot running = start_;
      for (int i = first; i < lesser(first + kScanGroup, length); ++i) {
        const Slot before = std::exchange(running, Above::step(running, in[i], 0));
        if (out != nullptr)
          out[i] = Above::result(mode_.exclusive ? before : running, total, carries.data(),
                                 static_cast<int>(carries.size()));
      }
      total = Above::combine(total, running);
    }
    return total;
  }

  ScanLoops loops_{};
  ScanMode mode_;
  Slot start_ = scan_start<Above>(mode_);
};

template <class Rule>
class Decaying {
 public:
  using Value = typename Rule::Value;
  struct Slot {
    typename Rule::Total total;
    Value entering;
  };

  Decaying(const Rule& rule, bool exclusive) : rule_(rule), exclusive_(exclusive) {}

  void rows(Reads<Value> in, Value* out, std::span<const TileExtent> extents) const {
    loops_.rows(rule_, exclusive_, in, out, extents, 0);
  }

  [[nodiscard]] Slot measure(Reads<Value> in, int length, Extent /*row*/, Value* /*kept*/) const {
    return {length == kChunk ? loops_.measure(rule_, in) : rule_.none(), 0};
  }

  void join(Slot* slots, Extent row) const { enter(slots, ChunkLevel::of(row), 1); }

  void apply(Reads<Value> in, Value* out, const LongPiece& piece, const Slot* slots,
             const Value* /*kept*/) const {
    const TileExtent whole{0, piece.in_tile.length};
    loops_.rows(rule_, exclusive_, in, out, {&whole, 1},
                slots[first_slot(piece.extent) + piece.chunk].entering);
  }

 private:
  /// Finds what enters each group of the level, which has that `number`.
  void enter(Slot* slots, ChunkLevel level, int number) const {  // NOLINT(misc-no-recursion)
    Slot* own = slots + level.first;
    Slot* above = slots + level.above().first;
    if (!level.is_top()) {
      for (int64_t i = 0; i < level.count; ++i) {
        auto& total = above[i / kScanGroup].total;
        total = rule_.join(i % kScanGroup == 0 ? rule_.none() : total, own[i].total, number);
      }
      enter(slots, level.above(), number + 1);
    }
    Value y = 0;
    for (int64_t i = 0; i < level.count; ++i) {
      if (i % kScanGroup == 0 && !level.is_top()) y = above[i / kScanGroup].entering;
      own[i].entering = y;
      y = rule_.carry(y, own[i].total, number);
    }
  }

  DecayLoops<Rule> loops_ = float_scan_loops<DecayLoops<Rule>, Value>();
  Rule rule_;
  bool exclusive_;
};

template <class Real, bool kLog>
class Softmaxing {
 public:
  using Value = Real;
  using Slot = Mass<Real>;

  explicit Softmaxing(const ScanMode& mode) : empty_(start_value<Real>(mode)) {}

  void rows(Reads<Real> in, Real* out, std::span<const TileExtent> extents) const {
    loops_.rows(in.values, out, extents, empty_);
  }

  [[nodiscard]] Slot measure(Reads<Real> in, int length, Extent row, Real* kept) const {
    return loops_.measure(in.values, length, has_levels(row), kLog ? nullptr : kept);
  }

  /// Replaces each chunk's sum with its scale.
  static void join(Slot* slots, Extent row) {
    const auto join_group = [](std::span<const Slot> group) {
      const Real peak = std::ranges::max(group, {}, &Slot::peak).peak;
      const auto sum_of = [&](int i) { return sum_under(group[i], peak); };
      return Slot{peak, add_as_tree(sum_of, static_cast<int>(group.size()))};
    };
    const auto group_at = [&](ChunkLevel level, int64_t first) {
      return std::span<const Slot>(slots + level.first + first,
                                   lesser<int64_t>(kScanGroup, level.count - first));
    };
    ChunkLevel level = ChunkLevel::of(row);
    for (; !level.is_top(); level = level.above()) {
      for (int64_t first = 0; first < level.count; first += kScanGroup)
        slots[level.above().first + first / kScanGroup] = join_group(group_at(level, first));
    }
    const Slot whole = join_group(group_at(level, 0));
    for (Slot& chunk : std::span(slots + first_slot(row), chunk_count(row.length)))
      chunk.sum = SoftmaxRule<Real, kLog, true>::scale(chunk.peak, whole);
  }

  void apply(Reads<Real> in, Real* out, const LongPiece& piece, const Slot* slots,
             const Real* kept) const {
    const Slot own = slots[first_slot(piece.extent) + piece.chunk];
    if (!kLog && kept != nullptr)
      return loops_.apply_to_raised(kept, out, piece.in_tile.length, own.sum, empty_);
    loops_.apply(in.values, out, piece.in_tile.length, own.peak, own.sum, empty_);
  }

 private:
  SoftmaxLoops<Real> loops_ = softmax_loops<Real>(kLog);
  Real empty_;
};

}  // namespace serried::cpu
