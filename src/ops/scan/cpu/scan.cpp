// Scans and softmax on the CPU.
#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "ops/scan/cpu/loops.h"
#include "ops/scan/cpu/tile.h"
#include "ops/scan/problem.h"
#include "ops/scan/tuning.h"
#include "rows/cpu/spans.h"

namespace serried::cpu {
namespace {

// A method says what is done to whole short rows, and in three steps to long ones: `measure` gives
// a chunk's slot, `join` works on all slots of a row, and `apply` gives a chunk's results. Where
// one tile holds the row, `kept` has room for what `measure` may leave for `apply`. Else it is
// null.

template <class Reducer>
class Scanning {
 public:
  using Value = typename Reducer::Value;
  using Slot = typename Reducer::State;

  explicit Scanning(const ScanProblem& problem)
      : loops_(scan_loops(problem.reducer)), mode_(problem.mode) {}

  void rows(const Value* in, Value* out, std::span<const TileExtent> extents) const {
    loops_.rows(mode_, in, out, extents);
  }

  /// Only whole chunks are ever added to others.
  [[nodiscard]] Slot measure(const Value* in, int length, Value* /*kept*/) const {
    Slot total = start_;
    if (length == kChunk) loops_.measure(mode_, in, &total);
    return total;
  }

  /// Leaves in each slot what comes before it in its group.
  void join(Slot* slots, Extent row) const {
    for (ChunkLevel level = ChunkLevel::of(row);; level = level.above()) {
      for (int64_t first = 0; first < level.count; first += kScanGroup) {
        Slot running = start_;
        for (int64_t i = first; i < lesser<int64_t>(first + kScanGroup, level.count); ++i)
          running = Reducer::combine(running, std::exchange(slots[level.first + i], running));
        if (level.is_top()) return;
        slots[level.above().first + first / kScanGroup] = running;
      }
    }
  }

  void apply(const Value* in, Value* out, const LongPiece& piece, const Slot* slots,
             const Value* /*kept*/) const {
    std::array<Slot, kChunkLevels> carries{};
    ChunkLevel level = ChunkLevel::of(piece.extent);
    for (int64_t own = piece.chunk; Slot& carry : carries) {
      carry = own > 0 ? slots[level.first + own] : start_;
      level = level.above();
      own /= kScanGroup;
    }
    loops_.apply(mode_, in, out, piece.in_tile.length, carries.data());
  }

 private:
  ScanLoops loops_;
  ScanMode mode_;
  Slot start_ = scan_start<Reducer>(mode_);
};

template <class Real, bool kLog>
class Softmaxing {
 public:
  using Value = Real;
  using Slot = Mass<Real>;

  void rows(const Real* in, Real* out, std::span<const TileExtent> extents) const {
    loops_.rows(in, out, extents);
  }

  [[nodiscard]] Slot measure(const Real* in, int length, Real* kept) const {
    return loops_.measure(in, length, kLog ? nullptr : kept);
  }

  /// Replaces each chunk's sum with its scale.
  static void join(Slot* slots, Extent row) {
    const auto join_group = [](std::span<const Slot> group) {
      Slot joined{std::ranges::max(group, {}, &Slot::peak).peak, 0};
      for (const Slot& mass : group) joined.sum += mass.sum_under(joined.peak);
      return joined;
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
      chunk.sum = SoftmaxRule<Real, kLog>::scale(chunk.peak, whole);
  }

  void apply(const Real* in, Real* out, const LongPiece& piece, const Slot* slots,
             const Real* kept) const {
    const Slot own = slots[first_slot(piece.extent) + piece.chunk];
    if (!kLog && kept != nullptr)
      return loops_.apply_to_raised(kept, out, piece.in_tile.length, own.sum);
    loops_.apply(in, out, piece.in_tile.length, own.peak, own.sum);
  }

 private:
  SoftmaxLoops<Real> loops_ = softmax_loops<Real>(kLog);
};

/// Tiles end where dense rows do, and so hold them.
Tiling tiling_for(const Rows& rows, int64_t width) {
  const int64_t size = kScanTileValues / width;
  const int64_t span = rows.capacity + 1;
  const bool holds_rows =
      rows.offsets.data == nullptr && rows.capacity > kChunk &&
      (span <= size || (span * width <= kMostHeldValues && rows.count >= kLeastHeldRows));
  return {static_cast<int>(holds_rows ? greater(size / span, 1L) * span : size), 1};
}

/// Calls `task(tile, feature)` for each feature of each tile.
void for_each_tile(const ScanProblem& problem, bool long_only, const Context& context,
                   const std::function<void(ScanTile&, int64_t)>& task) {
  const ScanLayout& layout = problem.layout;
  const auto width = lesser<int64_t>(layout.features, kScanPanelFeatures);
  const Tiling tiling = tiling_for(layout.rows.rows, width);
  const int64_t panels = ceil_div(layout.features, width);
  const Extent tiles = occupied_tiles(layout.rows, tiling);
  parallel_for(tiles.length * panels, context.threads, [&](int64_t job) {
    thread_local ScanTile tile;
    tile.plan(layout, problem.reducer.work, tiling, tiles.start + job / panels, long_only);
    const int64_t first = job % panels * width;
    const int64_t end = lesser(first + width, layout.features);
    tile.start_features(first, end - first);
    for (int64_t feature = first; feature < end; ++feature) task(tile, feature);
    tile.finish_features(first);
  });
}

thread_local Buffer kept_buffer;

template <class Method, class Value>
void measure_row(const Method& method, const Value* in, Extent row, typename Method::Slot* slots,
                 Value* kept) {
  for (int64_t done = 0; done < row.length; done += kChunk) {
    const auto length = static_cast<int>(lesser<int64_t>(row.length - done, kChunk));
    slots[first_slot(row) + done / kChunk] = method.measure(in + done, length, kept + done);
  }
  method.join(slots, row);
}

template <class Method>
void run(const Method& method, const ScanProblem& problem, const Context& context) {
  using Value = typename Method::Value;
  const ScanLayout& layout = problem.layout;
  const int64_t each = layout.in.source.longest > kChunk ? slot_count(layout.rows.rows) : 0;
  const auto slots = zeroed<typename Method::Slot>(each * layout.features, layout.rows.rows);

  if (each > 0) {
    std::mutex mutex;
    std::vector<Extent> long_rows;
    for_each_tile(problem, true, context, [&](ScanTile& tile, int64_t feature) {
      for (const LongPiece& piece : tile.long_pieces) {
        slots[feature * each + first_slot(piece.extent) + piece.chunk] =
            method.measure(reinterpret_cast<const Value*>(tile.read(piece, feature)),
                           piece.in_tile.length, nullptr);
        if (piece.chunk != 0 || feature != 0) continue;
        const std::scoped_lock lock(mutex);
        long_rows.push_back(piece.extent);
      }
    });
    parallel_for(layout.features, context.threads, [&](int64_t feature) {
      for (const Extent row : long_rows) method.join(slots.get() + feature * each, row);
    });
  }

  for_each_tile(problem, false, context, [&](ScanTile& tile, int64_t feature) {
    const auto* in = reinterpret_cast<const Value*>(tile.read(feature));
    const ScanTile::Results results = tile.results(feature);
    const auto out_for = [&](int begin) {
      return reinterpret_cast<Value*>(begin < results.split ? results.direct : results.buffered);
    };
    // From front to back, since each piece may write past its end.
    std::span<const TileExtent> waiting = tile.short_rows;
    const auto run_rows_before = [&](int end) {
      for (const int limit : {lesser(end, results.split), end}) {
        const auto later = std::ranges::lower_bound(waiting, limit, {}, &TileExtent::begin);
        method.rows(in, out_for(limit - 1), {waiting.begin(), later});
        waiting = {later, waiting.end()};
      }
    };
    for (const LongPiece& piece : tile.long_pieces) {
      const int begin = piece.in_tile.begin;
      run_rows_before(begin);
      auto* own_slots = slots.get() + feature * each;
      Value* kept = nullptr;
      if (tile.holds(piece.extent)) {
        kept = reinterpret_cast<Value*>(
            kept_buffer.reserve((piece.extent.length + kPieceOverrun) * sizeof(Value)));
        if (piece.chunk == 0) measure_row(method, in + begin, piece.extent, own_slots, kept);
        kept += piece.chunk * kChunk;
      }
      method.apply(in + begin, out_for(begin) + begin, piece, own_slots, kept);
    }
    run_rows_before(kHighest<int>);
    tile.write(results, feature);
  });
}

template <class Real>
void run_softmax(const ScanProblem& problem, const Context& context) {
  problem.kind == ScanProblem::Kind::log_softmax ? run(Softmaxing<Real, true>{}, problem, context)
                                                 : run(Softmaxing<Real, false>{}, problem, context);
}

}  // namespace

void scan(const ScanProblem& problem, const Context& context) {
  if (problem.kind == ScanProblem::Kind::scan) {
    visit_scan_reducer(problem.reducer, [&]<class Reducer>(Reducer) {
      run(Scanning<Reducer>(problem), problem, context);
    });
  } else {
    problem.reducer.work == DType::float32 ? run_softmax<float>(problem, context)
                                           : run_softmax<double>(problem, context);
  }
}

}  // namespace serried::cpu
