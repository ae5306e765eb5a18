// Reductions on the CPU.
#include <cstring>
#include <mutex>
#include <vector>

#include "ops/reduce/cpu/pass.h"
#include "ops/reduce/cpu/pieces.h"
#include "ops/reduce/problem.h"
#include "ops/reduce/tuning.h"
#include "rows/cpu/link_loader.h"
#include "rows/cpu/spans.h"
#include "runtime/cpu/thread_pool.h"

namespace serried::cpu {
namespace {

thread_local Buffer value_buffer;
thread_local Buffer state_buffer;
thread_local Buffer link_buffer;

using LongRows = std::vector<std::pair<int64_t, Extent>>;
/// Those of one tile, so that threads meet at a lock once for all of them.
thread_local LongRows tile_long_rows;

bool streams(const ReduceProblem& problem) {
  const Source& source = problem.source;
  return problem.packed && problem.linking == nullptr && source.features == 1 &&
         source.walk.strides.along[0] == 1 && problem.reducers.size() == 1 &&
         problem.reducers[0].work == source.dtype &&
         occupied_tiles(source.rows, kStreamingTiling).length >= kLeastStreamingTiles;
}

/// Whether links are added where they are loaded. Otherwise a tile of them is copied first.
bool adds_links(const ReduceProblem& problem) {
  if (problem.linking == nullptr || problem.reducers.size() > 1) return false;
  bool adds = false;
  visit_reducer_among<Sum, Mean>(problem.reducers[0], [&](auto) { adds = true; });
  const Source& source = problem.source;
  return adds && is_floating(source.dtype) && source.has_adjacent_features() &&
         problem.reducers[0].work == real_dtype(source.dtype) &&
         (source.features >= kLeastAddedFeatures || problem.linking->formula != Formula::entry);
}

/// The widest panel that leaves enough tasks. Rows may be long, so a task counts as a whole chunk.
int panel_width(const Source& source, int threads) {
  if (source.features <= kNarrowPanelFeatures) return kNarrowPanelFeatures;
  const int64_t chunks = chunk_count(occupied(source.rows).length);
  const int64_t enough = enough_tasks(threads);
  int width = kPanelFeatures;
  while (width > kNarrowPanelFeatures &&
         chunks * ceil_div<int64_t>(source.features, width) < enough)
    width /= 2;
  return width;
}

class Reduction {
 public:
  Reduction(const ReduceProblem& problem, int threads)
      : source_(problem.source),
        linking_(problem.linking),
        adds_links_(adds_links(problem)),
        packed_(problem.packed),
        threads_(threads),
        panel_width_(panel_width(source_, threads)),
        tiling_(kTiling) {
    if (across()) {
      tiling_ = {
          kPanelTileValues / static_cast<int>(lesser<int64_t>(source_.features, panel_width_)), 1};
    } else if (streams(problem)) {
      tiling_ = kStreamingTiling;
    }
    passes_.reserve(problem.reducers.size());
    for (std::size_t i = 0; i < problem.reducers.size(); ++i)
      passes_.emplace_back(problem, i, adds_links_);
  }

  void run() {
    const Extent tiles = occupied_tiles(source_.rows, tiling_);
    for_each_panel(tiles.length, threads_, [&](int64_t index, Panel panel) {
      const Tile tile = find_tile(source_.rows, tiling_, tiles.start + index);
      tile_long_rows.clear();
      if (linking_ != nullptr) {
        reduce_links(tile, panel);
      } else {
        // Reducers take turns while the tile is in cache.
        for (Pass& pass : passes_) reduce_tile(pass, pass.reader, tile, panel);
      }
      if (tile_long_rows.empty()) return;
      const std::scoped_lock lock(long_rows_mutex_);
      long_rows_.insert(long_rows_.end(), tile_long_rows.begin(), tile_long_rows.end());
    });
    // Waking threads for a few states would cost more than it saves.
    const bool few = occupied(source_.rows).length * source_.features / kChunk < kTiling.size;
    for_each_panel(ceil_div(std::ssize(long_rows_), kLongRowsPerTask), few ? 1 : threads_,
                   [&](int64_t index, Panel panel) {
                     const int64_t end =
                         lesser((index + 1) * kLongRowsPerTask, std::ssize(long_rows_));
                     for (int64_t i = index * kLongRowsPerTask; i < end; ++i) {
                       for (Pass& pass : passes_)
                         finish_long_row(pass, long_rows_[i].first, long_rows_[i].second, panel);
                     }
                   });
  }

 private:
  [[nodiscard]] bool across() const {
    return adds_links_ || source_.features >= kLeastPanelFeatures;
  }

  template <class Task>
  void for_each_panel(int64_t count, int threads, Task task) const {
    const int64_t panels = ceil_div(source_.features, int64_t{panel_width_});
    parallel_for(count * panels, threads, [&](int64_t job) {
      const int64_t first = job % panels * panel_width_;
      task(job / panels,
           Panel{first, static_cast<int>(lesser<int64_t>(source_.features - first, panel_width_))});
    });
  }

  /// Puts a chunk's states into their slots. Each long row is noted once, for finishing.
  void keep_chunk(Pass& pass, const std::byte* states, int64_t row, Extent extent, int64_t index,
                  Panel panel) {
    if (index == 0 && panel.first == 0 && &pass == passes_.data())
      tile_long_rows.emplace_back(row, extent);
    pass.reducer.keep(states, panel.width, pass.slot(extent, index / kChunk, panel.first));
    pass.rescue(states, row, extent, index, panel);
  }

  void reduce_links(const Tile& tile, Panel panel) {
    LinkLoader loader(source_, *linking_, panel.first, panel.width);
    if (adds_links_) {
      Pass& pass = passes_.front();
      loader.find_entries({tile.first_value, tile.values}, link_buffer);
      const auto fold = [&](int64_t row, Extent own, int64_t index, std::byte* lanes) {
        const auto add = [&] { loader.add(row, {own.start + index, own.length}, lanes); };
        own.length <= kLanes ? add() : pass.reducer.fold_in_lanes(panel.width, lanes, add);
      };
      return fold_panel(pass, tile, panel, fold);
    }
    // The copy is described as if all places and features were there.
    Source copied = source_;
    copied.dtype = LinkLoader::copied_dtype(source_, *linking_);
    const int64_t bytes = info(copied.dtype).bytes;
    std::byte* values = link_buffer.reserve((tile.values + kLanes) * bytes * panel.width);
    loader.copy({tile.first_value, tile.values}, values);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    copied.data = reinterpret_cast<const void*>(
        address_of(values) - (tile.first_value * panel.width + panel.first) * bytes);
    copied.start_stride = copied.walk.strides.along[0] = panel.width;
    copied.feature_axes.count = copied.feature_strides.along[0] = 1;
    for (Pass& pass : passes_) reduce_tile(pass, Reader(copied, pass.reducer.work()), tile, panel);
  }

  void reduce_tile(Pass& pass, const Reader& reader, const Tile& tile, Panel panel) {
    if (across()) return reduce_across(pass, reader, tile, panel);
    for (int feature = 0; feature < panel.width; ++feature)
      reduce_along(pass, reader, tile, feature);
  }

  /// Reduces one feature, with the loops running along rows.
  void reduce_along(Pass& pass, const Reader& reader, const Tile& tile, int64_t feature) {
    std::byte* buffer = value_buffer.reserve((tile.values + kLanes) * reader.work_bytes());
    std::byte* states = state_buffer.reserve(kRowsPerBatch * pass.reducer.state_bytes());
    // Packed rows are read in one go, and others are laid out in the buffer as if they were packed.
    const std::byte* values =
        packed_ ? reader.packed(tile.first_value, tile.values, feature, buffer) : buffer;
    for_each_piece(
        source_.rows, tile,
        [&](const RowBatch& rows) {
          for (int i = 0; !packed_ && i < rows.count; ++i) {
            reader.along(rows.first_row + i, 0, 0, rows.lengths[i], feature,
                         buffer + rows.begins[i] * reader.work_bytes());
          }
          pass.reducer.fold_rows(values, rows, states);
          pass.reducer.store_rows(rows, feature, states);
          pass.reducer.for_each_unsound(states, rows.count, [&](int i) {
            pass.refold(rows.first_row + i, {tile.first_value + rows.begins[i], rows.lengths[i]}, 0,
                        feature);
          });
        },
        [&](int64_t row, Extent extent, int64_t index, int length) {
          const int64_t at = (extent.start + index - tile.first_value) * reader.work_bytes();
          const std::byte* chunk =
              packed_ ? values + at : reader.chunk(row, index, length, feature, buffer);
          pass.reducer.fold_chunk(chunk, length, index, states);
          keep_chunk(pass, states, row, extent, index, {feature, 1});
        });
  }

  /// Reduces a panel, with the loops running across its features.
  void reduce_across(Pass& pass, const Reader& reader, const Tile& tile, Panel panel) {
    std::byte* buffer = value_buffer.reserve(panel.width * reader.work_bytes());
    fold_panel(pass, tile, panel, [&](int64_t row, Extent own, int64_t index, std::byte* lanes) {
      pass.reducer.fold_vectors(
          static_cast<int>(own.length), index, panel.width, lanes, [&](int i) {
            if (panel.width < source_.features && i + 1 < own.length)
              reader.prefetch_across(row, own.start, index + i + 1, panel.width, panel.first);
            return reader.across(row, own.start, index + i, panel.width, panel.first, buffer);
          });
    });
  }

  /// `fold(row, {its start, the piece's length}, the piece's index, lanes)` folds a piece.
  template <class Fold>
  void fold_panel(Pass& pass, const Tile& tile, Panel panel, Fold fold) {
    // Narrow rows are finished and checked together. Each uses the room after it for its lanes.
    const int together = kPanelFeatures / panel.width;
    const std::size_t pitch = panel.width * pass.reducer.state_bytes();
    std::byte* lanes = state_buffer.reserve((together - 1 + kLanes) * pitch);
    for_each_piece(
        source_.rows, tile,
        [&](const RowBatch& rows) {
          const auto extent_of = [&](int i) {
            return Extent{tile.first_value + rows.begins[i], rows.lengths[i]};
          };
          for (int first = 0; first < rows.count; first += together) {
            const int count = lesser(together, rows.count - first);
            const int64_t row = rows.first_row + first;
            for (int i = 0; i < count; ++i)
              fold(row + i, extent_of(first + i), 0, lanes + i * pitch);
            pass.reducer.store_panels(row, std::span(rows.lengths).subspan(first, count),
                                      panel.first, panel.width, lanes);
            pass.reducer.for_each_unsound(lanes, count * panel.width, [&](int line) {
              const int i = line / panel.width;
              pass.refold(row + i, extent_of(first + i), 0, panel.first + line % panel.width);
            });
          }
        },
        [&](int64_t row, Extent extent, int64_t index, int length) {
          fold(row, {extent.start, length}, index, lanes);
          keep_chunk(pass, lanes, row, extent, index, panel);
        });
  }

  /// Reduces a row's chunk results in rounds. Each round overwrites the front of the one before.
  void finish_long_row(Pass& pass, int64_t row, Extent extent, Panel panel) const {
    const std::size_t bytes = panel.width * pass.reducer.chunk_state_bytes();
    const std::size_t pitch = source_.features * pass.reducer.chunk_state_bytes();
    std::byte* lanes = state_buffer.reserve(kLanes * bytes);
    for (int64_t count = chunk_count(extent.length); count > 1; count = chunk_count(count)) {
      for (int64_t first = 0; first < count; first += kChunk) {
        const auto length = static_cast<int>(lesser<int64_t>(count - first, kChunk));
        pass.reducer.fold_states(pass.slot(extent, first, panel.first), pitch, length, panel.width,
                                 lanes);
        std::memcpy(pass.slot(extent, first / kChunk, panel.first), lanes, bytes);
      }
    }
    pass.reducer.store_joined(row, extent.length, panel.first, panel.width, lanes);
  }

  const Source& source_;
  const Linking* linking_;
  bool adds_links_;
  bool packed_;
  int threads_;
  int panel_width_;
  Tiling tiling_;
  std::vector<Pass> passes_;
  std::mutex long_rows_mutex_;
  LongRows long_rows_;
};

}  // namespace

void reduce(const ReduceProblem& problem, const Context& context) {
  Reduction(problem, context.threads).run();
}

}  // namespace serried::cpu
