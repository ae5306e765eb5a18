// Scans and softmax on the CPU.
//
// Up to 16 adjacent features are first turned into a line for each. Products are plain floats,
// unless a batch of segments nears the end of their range. Rows that no one tile holds are read
// twice, and so tiles are fitted to dense rows.
#include <algorithm>
#include <mutex>

#include "ops/scan/cpu/methods.h"
#include "ops/scan/tuning.h"
#include "rows/cpu/spans.h"

namespace serried::cpu {
namespace {

/// Tiles end where dense rows do, and so hold them.
Tiling tiling_for(const Rows& rows, int64_t width) {
  const int64_t size = kScanTileValues / width;
  const int64_t span = rows.capacity + 1;
  const bool holds_rows =
      rows.offsets.data == nullptr && rows.capacity > kChunk &&
      (span <= size || (span * width <= kMostHeldValues && rows.count >= kLeastHeldRows));
  return {static_cast<int>(holds_rows ? greater(size / span, 1L) * span : size), 1};
}

/// A tile, and if the decays vary, the same one over those.
struct Tiles {
  ScanTile& own;
  ScanTile* of_decays;

  template <class Value, class... Where>
  [[nodiscard]] Reads<Value> read(const Where&... where) const {
    const auto* values = reinterpret_cast<const Value*>(own.read(where...));
    return {values, of_decays != nullptr ? reinterpret_cast<const Value*>(of_decays->read(where...))
                                         : values};
  }
};

/// Calls `task(tiles, feature)` for each feature of each tile.
void for_each_tile(const ScanProblem& problem, bool long_only, const Context& context,
                   const std::function<void(Tiles, int64_t)>& task) {
  const ScanLayout& layout = problem.layout;
  std::optional<ScanLayout> decays;
  if (problem.decays) decays.emplace(layout).in = *problem.decays;
  const auto width = lesser<int64_t>(layout.features, scan_panel_features(layout.in.bytes));
  const Tiling tiling = tiling_for(layout.rows.rows, width);
  const int64_t panels = ceil_div(layout.features, width);
  const Extent tiles = occupied_tiles(layout.rows, tiling);
  parallel_for(tiles.length * panels, context.threads, [&](int64_t job) {
    thread_local ScanTile tile;
    thread_local ScanTile decay_tile;
    const int64_t first = job % panels * width;
    const int64_t end = lesser(first + width, layout.features);
    const auto start = [&](ScanTile& one, const ScanLayout& over) {
      one.plan(over, problem.reducer.work, tiling, tiles.start + job / panels, long_only);
      one.start_features(first, end - first);
      return &one;
    };
    const Tiles started{*start(tile, layout), decays ? start(decay_tile, *decays) : nullptr};
    for (int64_t feature = first; feature < end; ++feature) task(started, feature);
    tile.finish_features(first);
  });
}

thread_local Buffer kept_buffer;

template <class Method, class Value>
void measure_row(const Method& method, Reads<Value> in, Extent row, typename Method::Slot* slots,
                 Value* kept) {
  for (int64_t done = 0; done < row.length; done += kChunk) {
    const auto length = static_cast<int>(lesser<int64_t>(row.length - done, kChunk));
    slots[first_slot(row) + done / kChunk] = method.measure(in + done, length, row, kept + done);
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
    for_each_tile(problem, true, context, [&](Tiles tiles, int64_t feature) {
      for (const LongPiece& piece : tiles.own.long_pieces) {
        slots[feature * each + first_slot(piece.extent) + piece.chunk] = method.measure(
            tiles.read<Value>(piece, feature), piece.in_tile.length, piece.extent, nullptr);
        if (piece.chunk != 0 || feature != 0) continue;
        const std::scoped_lock lock(mutex);
        long_rows.push_back(piece.extent);
      }
    });
    parallel_for(layout.features, context.threads, [&](int64_t feature) {
      for (const Extent row : long_rows) method.join(slots.get() + feature * each, row);
    });
  }

  for_each_tile(problem, false, context, [&](Tiles tiles, int64_t feature) {
    ScanTile& tile = tiles.own;
    const Reads<Value> in = tiles.read<Value>(feature);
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
  problem.kind == ScanProblem::Kind::log_softmax
      ? run(Softmaxing<Real, true>(problem.mode), problem, context)
      : run(Softmaxing<Real, false>(problem.mode), problem, context);
}

}  // namespace

void scan(const ScanProblem& problem, const Context& context) {
  if (problem.kind == ScanProblem::Kind::scan) {
    visit_scan_reducer(problem.reducer, [&]<class Reducer>(Reducer) {
      run(Scanning<Reducer>(problem), problem, context);
    });
  } else if (problem.kind == ScanProblem::Kind::decayed_sum) {
    visit_decay(problem, [&](const auto& rule) {
      run(Decaying(rule, problem.mode.exclusive), problem, context);
    });
  } else {
    problem.reducer.work == DType::float32 ? run_softmax<float>(problem, context)
                                           : run_softmax<double>(problem, context);
  }
}

}  // namespace serried::cpu
