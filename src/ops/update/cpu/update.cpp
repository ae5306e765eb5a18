// Custom updates on the CPU.
#include <algorithm>
#include <array>
#include <memory>

#include "ops/update/cpu/chosen_entries.h"
#include "ops/update/cpu/loaded_body.h"
#include "ops/update/cpu/strip.h"
#include "ops/update/cpu/tiles.h"
#include "ops/update/plan.h"
#include "ops/update/tuning.h"
#include "rows/cpu/spans.h"
#include "runtime/cpu/thread_pool.h"

namespace serried::cpu {
namespace {

using update::BodySource;
using update::RowFollower;
using Part = update::TaskChoice::Part;

thread_local Strip thread_strip;
thread_local Buffer lane_buffer;

/// One unit of a task.
class Unit {
 public:
  Unit(const update::TaskView& view, const LoadedBody& body)
      : view_(view),
        task_(view.task),
        body_(body),
        operands_(body.source->operands),
        strip_(thread_strip) {
    strip_.start(view, *body.source, body.loop,
                 task_.across ? update::kColumnSteps : update::kStrandSteps);
  }

  void run(int64_t unit) {
    if (task_.by_rows) {
      run_rows(unit);
    } else {
      const int64_t first = unit * task_.unit_columns;
      run_columns(first, lesser(first + task_.unit_columns, task_.columns), nullptr);
    }
    flush();
  }

 private:
  /// A strand that waits in the strip for its fold.
  struct Waiting {
    int begin;
    int length;
    int reduce;
    int64_t address;
    int64_t partial;
  };

  void run_rows(int64_t unit) {
    const update::TaskRows& task_rows = *view_(task_.rows);
    const int64_t blocks = ceil_div(task_.columns, int64_t{task_.unit_columns});
    const int64_t first = unit % blocks * task_.unit_columns;
    const auto run_share = [&](update::RowShare share) {
      if (share.length < 0) return;
      follower_ =
          RowFollower::fixed(share.row, update::TaskRows::items(share.extent, task_rows.level));
      do {
        run_columns(first, lesser(first + task_.unit_columns, task_.columns), &share);
        share.first += kChunk;
        share.length -= kChunk;
      } while (share.length > 0);
    };
    const int64_t index = unit / blocks;
    int64_t* noted = task_rows.has_choice() ? view_.long_rows() : nullptr;
    if (task_rows.level > 0) {
      for (int i = 0; i < update::kProbesPerUnit; ++i)
        run_share(task_rows.probed(index * update::kProbesPerUnit + i, noted));
    } else if (task_rows.choice.part == Part::other_chunks) {
      const int probes = task_rows.choice.unit_entries;
      for (int i = 0; i < probes; ++i) run_share(task_rows.other_chunk(index * probes + i, noted));
    } else if (task_rows.has_choice()) {
      for_each_entry(task_rows, index, [&](int64_t entry) {
        const update::RowShare share = task_rows.first_chunk(entry);
        if (first == 0 && share.extent.length > kChunk) share.note(noted, 0, 1);
        run_share(share);
      });
    } else {
      const Tile tile = find_tile(task_rows.rows, task_rows.tiling, index);
      for (int i = 0; i <= tile.rows; ++i) run_share(task_rows.owned(tile, i));
    }
  }

  /// `share` is null unless the task is by rows, and then stands for its first chunk.
  void run_columns(int64_t column, int64_t end, const update::RowShare* share) {
    Tracks at(body_.source->track_count());
    while (column < end) {
      view_.locate(column, at);
      int length = view_.reach(at);
      int64_t partial = -1;
      if (share != nullptr) {
        length = lesser(share->length, kChunk);
        const update::TaskRows& task_rows = *view_(task_.rows);
        partial = task_rows.partial_slot(*share, task_.columns, column);
        view_.enter_row(at, share->row, follower_.start + share->first);
        if (task_rows.has_choice() && task_rows.level == 0) {
          follower_ = view_.enter_choice(at, *share);
          for (int i = 0; i < operands_; ++i) __builtin_prefetch(pointer_to(at[i]));
        }
      }
      int width = 1;
      if (task_.across) {
        const int64_t inner = view_(task_.column_sizes)->value;
        width = static_cast<int>(lesser(end - column, inner - column % inner));
        run_across(at, length, width, partial);
      } else {
        run_along(at, length, partial);
      }
      column += width;
    }
  }

  void run_along(Tracks& at, int length, int64_t partial) {
    if (strip_.used() + length > Strip::kCapacity || waiting_.size() >= Strip::kCapacity) flush();
    for (int i = 0; i < std::ssize(body_.folders); ++i) {
      if (view_.is_fused(operands_ + i))
        waiting_.push_back({strip_.used(), length, i, at[operands_ + i], partial});
    }
    strip_.add(at.positions.data(), length, follower_);
  }

  void flush() {
    strip_.run();
    for (const Waiting& strand : waiting_) {
      const Folder& folder = body_.folders[strand.reduce];
      alignas(uint64_t) std::array<std::byte, sizeof(uint64_t)> state{};
      folder.loops.fold_chunk(0, strip_.contributions(strand.reduce) + strand.begin * folder.bytes,
                              strand.length, 0, state.data());
      folder.store(view_, strand.reduce, {strand.address, 0}, strand.partial, state.data(), 1);
    }
    waiting_.clear();
  }

  /// Runs neighbouring columns together, one place of their strands after the other.
  void run_across(Tracks& at, int length, int width, int64_t partial) {
    const std::size_t panel_bytes = sizeof(uint64_t) * kLanes * width;
    std::byte* lanes = lane_buffer.reserve(body_.folders.size() * panel_bytes);
    std::vector<std::pair<int, LanePanel>> panels;
    for (int i = 0; const Folder& folder : body_.folders) {
      if (view_.is_fused(operands_ + i))
        panels.emplace_back(i,
                            LanePanel(folder.loops.plain, length, width, lanes + i * panel_bytes));
      ++i;
    }
    for (int place = 0; place < length; ++place) {
      strip_.add(at.positions.data(), width, follower_);
      if (place + 1 < length) prefetch_next_place(at, width);
      strip_.run();
      for (const auto& [i, panel] : panels)
        body_.folders[i].loops.step(0, panel.states_for(place), strip_.contributions(i), 0, width);
      view_.advance(at, update::kStrandSteps, 1);
    }
    for (const auto& [i, panel] : panels) {
      panel.join();
      const Folder& folder = body_.folders[i];
      const int64_t step = view_.steps(update::kColumnSteps)[operands_ + i];
      folder.store(view_, i, {at[operands_ + i], step}, partial, panel.states_for(0), width);
    }
  }

  void prefetch_next_place(Tracks& at, int width) const {
    for (int i = 0; i < operands_; ++i) {
      const int64_t bytes = body_.source->tracks[i].bytes;
      if (view_.steps(update::kColumnSteps)[i] == bytes)
        prefetch_bytes(pointer_to(at[i] + view_.steps(update::kStrandSteps)[i]), width * bytes);
    }
  }

  const update::TaskView& view_;
  const update::Task& task_;
  const LoadedBody& body_;
  int operands_;
  Strip& strip_;
  RowFollower follower_;
  std::vector<Waiting> waiting_;
};

/// Gives the range of a task's `units` that can have work. In a slice, most places lie outside the
/// rows.
Extent busy_units(const update::TaskView& view, const BodySource& body, int64_t units) {
  const update::Task& task = view.task;
  if (!body.has_rows) return {0, units};
  const update::TaskRows& task_rows = *view(task.rows);
  if (task_rows.has_choice()) return {0, units};
  const auto [first, length] = occupied(task_rows.rows);
  Extent busy{0, units};
  if (task.by_rows) {
    const int shift = task_rows.level * update::kChunkBits;
    const Extent shares =
        task_rows.level == 0
            ? occupied_tiles(task_rows.rows, task_rows.tiling)
            : spans_over(first >> shift, ((first + length) >> shift) + 1, update::kProbesPerUnit);
    const int64_t blocks = ceil_div(task.columns, int64_t{task.unit_columns});
    busy = {shares.start * blocks, shares.length * blocks};
  } else if (body.reducers.empty() && task.column_axes > 0 &&
             task_rows.rows.offsets.data != nullptr) {
    // A reduction has results for the other places too.
    const int outermost = task.column_axes - 1;
    const int64_t step =
        view.steps(update::kColumnSteps + outermost)[body.operands + update::kPlace];
    if (step == 0) return busy;
    const Extent outer = spans_over(first, first + length, step);
    const int64_t inner = task.columns / view(task.column_sizes)[outermost].value;
    busy = spans_over(outer.start * inner, (outer.start + outer.length) * inner, task.unit_columns);
  }
  return {busy.start, clamped(units - busy.start, 0L, busy.length)};
}

/// One run of a schedule.
class ScheduleRun {
 public:
  ScheduleRun(const update::Schedule& schedule, const Table& numbers, int threads)
      : schedule_(schedule),
        table_(schedule.table.bytes.data()),
        numbers_(reinterpret_cast<const uint64_t*>(numbers.bytes.data())),
        scratch_(std::make_unique_for_overwrite<std::byte[]>(schedule.scratch_bytes)),
        threads_(threads) {}

  void run() const {
    if (schedule_.bodies.in_turn) return run_in_turn();
    run_units(schedule_.in_blocks, schedule_.bodies.in_blocks,
              [](const update::TaskView& view, const LoadedBody& body, int64_t unit) {
                const TileUpdate update(view, body);
                update.run(update.tile(unit));
              });
    run_stages();
  }

 private:
  [[nodiscard]] update::TaskView view_of(const update::Task& task, const BodySource& body) const {
    return {task, body.track_count(), table_, numbers_, address_of(scratch_.get())};
  }

  [[nodiscard]] int threads_for(const update::Schedule::Launch& launch) const {
    return launch.bytes < kLeastThreadedUpdateBytes ? 1 : threads_;
  }

  void run_stages() const {
    const auto run_unit = [](const update::TaskView& view, const LoadedBody& body, int64_t unit) {
      Unit(view, body).run(unit);
    };
    run_units(schedule_.noting, schedule_.bodies.updating, run_unit);
    for (std::size_t stage = 0; stage < schedule_.launches.size(); ++stage)
      run_units(schedule_.launches[stage], schedule_.bodies.of_stage(stage), run_unit);
  }

  /// The second body finds a tile's operands in the cache, and reads only long rows again.
  void run_in_turn() const {
    const update::Task* tasks = schedule_.in_blocks.stage.tasks.in(table_);
    const LoadedBody first_body(*schedule_.bodies.in_blocks[0]);
    const LoadedBody second_body(*schedule_.bodies.in_blocks[1]);
    const update::TaskView first_view = view_of(tasks[0], *first_body.source);
    const update::TaskView second_view = view_of(tasks[1], *second_body.source);
    const TileUpdate first(first_view, first_body);
    const TileUpdate second(second_view, second_body);
    const Extent tiles =
        busy_units(first_view, *first_body.source, schedule_.in_blocks.stage.units / 2);
    std::vector<std::vector<RowPart>> long_parts(tiles.length);
    parallel_for(tiles.length, threads_for(schedule_.in_blocks), [&](int64_t i) {
      const Tile tile = first.tile(tiles.start + i);
      first.run(tile, &long_parts[i]);
      second.run_around(tile, long_parts[i]);
    });
    run_stages();
    parallel_for(tiles.length, threads_for(schedule_.in_blocks), [&](int64_t i) {
      for (const RowPart& part : long_parts[i]) second.run(part.tile());
    });
  }

  /// Calls `run(view, body, unit)` for the busy units of all tasks.
  template <class Run>
  void run_units(const update::Schedule::Launch& launch,
                 const std::vector<const BodySource*>& sources, Run run) const {
    const int64_t count = launch.stage.task_count;
    if (count == 0) return;
    std::vector<LoadedBody> bodies;
    bodies.reserve(sources.size());
    for (const BodySource* source : sources) bodies.emplace_back(*source);
    const update::Task* tasks = launch.stage.tasks.in(table_);
    const int64_t* all_units = launch.stage.first_units.in(table_);
    std::vector<int64_t> firsts(count + 1);
    std::vector<int64_t> skipped(count);
    for (int64_t i = 0; i < count; ++i) {
      const BodySource& body = *sources[tasks[i].body];
      const Extent busy =
          busy_units(view_of(tasks[i], body), body, all_units[i + 1] - all_units[i]);
      firsts[i + 1] = firsts[i] + busy.length;
      skipped[i] = busy.start;
    }
    const auto run_unit = [&](int64_t unit) {
      const int64_t i =
          last_started(count, unit, SerialProbe{}, [&](int64_t task) { return firsts[task]; });
      const LoadedBody& body = bodies[tasks[i].body];
      run(view_of(tasks[i], *body.source), body, skipped[i] + unit - firsts[i]);
    };
    const int64_t units = firsts[count];
    const int threads = threads_for(launch);
    const int64_t at_once = std::ranges::any_of(std::span(tasks, count), &update::Task::across)
                                ? clamped(units / enough_tasks(threads), 1L, kMostUnitsAtOnce)
                                : 1;
    parallel_for(ceil_div(units, at_once), threads, [&](int64_t turn) {
      for (int64_t unit = turn * at_once; unit < lesser((turn + 1) * at_once, units); ++unit)
        run_unit(unit);
    });
  }

  const update::Schedule& schedule_;
  const void* table_;
  const uint64_t* numbers_;
  std::unique_ptr<std::byte[]> scratch_;
  int threads_;
};

}  // namespace

void run_update(const update::Schedule& schedule, const Table& numbers, const Context& context) {
  ScheduleRun(schedule, numbers, context.threads).run();
}

}  // namespace serried::cpu
