#include "cpu/reduce.h"

#include <array>
#include <cstring>
#include <mutex>
#include <vector>

#include "cpu/reader.h"
#include "cpu/reducer.h"
#include "cpu/thread_pool.h"
#include "cpu/tuning.h"

namespace serried::cpu {
namespace {

/// Memory that a thread keeps between calls. It is bounded by the tile and panel sizes.
class Buffer {
 public:
  std::byte* reserve(std::size_t bytes) {
    if (bytes_.size() < bytes) bytes_.resize(bytes);
    return bytes_.data();
  }

 private:
  std::vector<std::byte> bytes_;
};
thread_local Buffer value_buffer;
thread_local Buffer state_buffer;

/// One reducer's share of a call.
struct Pass {
  ErasedReducer reducer;
  Reader reader;
  std::vector<std::byte> chunk_states;  ///< [slot][feature]
};

/// Neighbouring features that one task takes.
struct Panel {
  int64_t first;
  int width;
};

class Reduction {
 public:
  explicit Reduction(const ReduceProblem& problem)
      : source_(problem.source), packed_(problem.packed), tiling_(kTiling) {
    if (across()) {
      tiling_ = {kPanelTileValues / static_cast<int>(lesser<int64_t>(source_.features, kPanelFeatures)), 1};
    }
    const int64_t states = source_.longest > kChunk ? slot_count(source_.rows) * source_.features : 0;
    passes_.reserve(problem.reducers.size());
    for (std::size_t i = 0; i < problem.reducers.size(); ++i) {
      const ErasedReducer reducer(source_, problem.reducers[i], problem.targets[i]);
      passes_.push_back({reducer, Reader(source_, reducer.work()), std::vector<std::byte>(states * reducer.state_bytes())});
    }
  }

  void run(int threads) {
    for_each_panel(tiling_.tile_count(source_.rows), threads, [&](int64_t index, Panel panel) {
      const auto cut = [&](int64_t at) { return find_cut(source_.rows, tiling_, at * tiling_.size, SerialProbe{}); };
      const Tile tile(cut(index), cut(index + 1), tiling_);
      // Reducers take turns while the tile is in cache.
      for (Pass& pass : passes_) {
        if (across()) {
          reduce_across(pass, tile, panel);
        } else {
          for (int feature = 0; feature < panel.width; ++feature) reduce_along(pass, tile, feature);
        }
      }
    });
    // Waking threads for a few states would cost more than it saves.
    const bool few = source_.rows.values * source_.features / kChunk < kTiling.size;
    for_each_panel(ceil_div(std::ssize(long_rows_), kLongRowsPerTask), few ? 1 : threads, [&](int64_t index, Panel panel) {
      const int64_t end = lesser((index + 1) * kLongRowsPerTask, std::ssize(long_rows_));
      for (int64_t i = index * kLongRowsPerTask; i < end; ++i) {
        for (Pass& pass : passes_) finish_long_row(pass, long_rows_[i].first, long_rows_[i].second, panel);
      }
    });
  }

 private:
  [[nodiscard]] bool across() const { return source_.features >= kLeastPanelFeatures; }

  template <class Task>
  void for_each_panel(int64_t count, int threads, Task task) const {
    const int64_t panels = ceil_div(source_.features, int64_t{kPanelFeatures});
    parallel_for(count * panels, threads, [&](int64_t job) {
      const int64_t first = job % panels * kPanelFeatures;
      task(job / panels, Panel{first, static_cast<int>(lesser<int64_t>(source_.features - first, kPanelFeatures))});
    });
  }

  /// Calls `on_row(row, start, length)` for the tile's rows of at most one chunk, and
  /// `on_chunk(row, extent, index, length)` for its chunks of longer ones.
  template <class OnRow, class OnChunk>
  void for_each_piece(const Tile& tile, OnRow on_row, OnChunk on_chunk) const {
    const Rows rows = source_.rows;
    for (int64_t row = greater(tile.first_row - 1, 0L); row < tile.first_row + tile.rows; ++row) {
      const Extent extent = rows.extent(row);
      if (extent.length > kChunk) {
        tile.for_each_chunk(extent, [&](int64_t index, int length) { on_chunk(row, extent, index, length); });
      } else if (row >= tile.first_row) {
        const Extent place = tile.place(extent);
        on_row(row, tile.first_value + place.start, static_cast<int>(place.length));
      }
    }
  }

  std::byte* slot(Pass& pass, Extent row, int64_t chunk, int64_t feature) const {
    const int64_t state = (first_slot(row) + chunk) * source_.features + feature;
    return pass.chunk_states.data() + state * pass.reducer.state_bytes();
  }

  /// The slot for a chunk's result. Each long row is noted once, for finishing.
  std::byte* claim_slot(Pass& pass, int64_t row, Extent extent, int64_t index, int64_t feature) {
    if (index == 0 && feature == 0 && &pass == passes_.data()) {
      const std::scoped_lock lock(long_rows_mutex_);
      long_rows_.emplace_back(row, extent);
    }
    return slot(pass, extent, index / kChunk, feature);
  }

  /// One feature, with the loops running along rows.
  void reduce_along(Pass& pass, const Tile& tile, int64_t feature) {
    const int64_t work_bytes = pass.reader.work_bytes();
    std::byte* buffer = value_buffer.reserve(tile.values * work_bytes);
    const std::byte* run = packed_ ? pass.reader.packed(tile.first_value, tile.values, feature, buffer) : nullptr;
    const auto piece = [&](int64_t row, int64_t start, int64_t index, int length) {
      const int64_t at = (start + index - tile.first_value) * work_bytes;
      return Piece{packed_ ? run + at : pass.reader.along(row, start, index, length, feature, buffer + at), index, length};
    };

    std::byte* states = state_buffer.reserve(kPiecesPerCall * pass.reducer.state_bytes());
    std::array<Piece, kPiecesPerCall> pieces;        // NOLINT(*-member-init)
    std::array<FinishedRow, kPiecesPerCall> rows;  // NOLINT(*-member-init)
    std::size_t waiting = 0;
    const auto flush = [&] {
      pass.reducer.fold_pieces({pieces.data(), waiting}, states);
      pass.reducer.store({rows.data(), waiting}, feature, 1, states);
      waiting = 0;
    };
    for_each_piece(
        tile,
        [&](int64_t row, int64_t start, int length) {
          pieces[waiting] = piece(row, start, 0, length);
          rows[waiting] = {row, length};
          if (++waiting == kPiecesPerCall) flush();
        },
        [&](int64_t row, Extent extent, int64_t index, int length) {
          const Piece chunk = piece(row, extent.start, index, length);
          pass.reducer.fold_pieces({&chunk, 1}, claim_slot(pass, row, extent, index, feature));
        });
    flush();
  }

  /// A panel, with the loops running across its features.
  void reduce_across(Pass& pass, const Tile& tile, Panel panel) {
    const std::size_t bytes = panel.width * pass.reducer.state_bytes();
    std::byte* buffer = value_buffer.reserve(panel.width * pass.reader.work_bytes());
    std::byte* lanes = state_buffer.reserve(kLanes * bytes);
    const auto fold = [&](int64_t row, int64_t start, int64_t index, int length) {
      pass.reducer.fold_vectors(length, index, panel.width, lanes, [&](int i) {
        return pass.reader.across(row, start, index + i, panel.width, panel.first, buffer);
      });
    };
    for_each_piece(
        tile,
        [&](int64_t row, int64_t start, int length) {
          fold(row, start, 0, length);
          const FinishedRow finished{row, length};
          pass.reducer.store({&finished, 1}, panel.first, panel.width, lanes);
        },
        [&](int64_t row, Extent extent, int64_t index, int length) {
          fold(row, extent.start, index, length);
          std::memcpy(claim_slot(pass, row, extent, index, panel.first), lanes, bytes);
        });
  }

  /// Reduces a row's chunk results in rounds. Each round overwrites the front of the one before.
  void finish_long_row(Pass& pass, int64_t row, Extent extent, Panel panel) const {
    const std::size_t bytes = panel.width * pass.reducer.state_bytes();
    const std::size_t pitch = source_.features * pass.reducer.state_bytes();
    std::byte* lanes = state_buffer.reserve(kLanes * bytes);
    for (int64_t count = chunk_count(extent.length); count > 1; count = chunk_count(count)) {
      for (int64_t first = 0; first < count; first += kChunk) {
        const auto length = static_cast<int>(lesser<int64_t>(count - first, kChunk));
        pass.reducer.fold_states(slot(pass, extent, first, panel.first), pitch, length, panel.width, lanes);
        std::memcpy(slot(pass, extent, first / kChunk, panel.first), lanes, bytes);
      }
    }
    const FinishedRow finished{row, extent.length};
    pass.reducer.store({&finished, 1}, panel.first, panel.width, lanes);
  }

  const Source& source_;
  bool packed_;
  Tiling tiling_;
  std::vector<Pass> passes_;
  std::mutex long_rows_mutex_;
  std::vector<std::pair<int64_t, Extent>> long_rows_;
};

}  // namespace

void reduce(const ReduceProblem& problem, const Context& context) {
  Reduction(problem).run(context.threads);
}

}  // namespace serried::cpu
