// Custom updates on the CPU.
#include <unistd.h>

#include <array>
#include <cstring>
#include <map>

#include "base/message.h"
#include "base/mutex.h"
#include "ops/reduce/cpu/loops.h"
#include "ops/update/cpu/strip.h"
#include "ops/update/plan.h"
#include "ops/update/tuning.h"
#include "rows/cpu/spans.h"
#include "runtime/cpu/host_compiler.h"
#include "runtime/cpu/thread_pool.h"

namespace serried::cpu {
namespace {

using update::BodySource;
using update::RowFollower;

struct Tracks {
  int count;
  std::array<int64_t, update::kMostNames + update::kCounters> positions;

  explicit Tracks(int count) : count(count) {}  // NOLINT(*-member-init)
  [[nodiscard]] int size() const { return count; }
  int64_t& operator[](int track) { return positions[track]; }
};

/// Threads that need the same body compile it once. That takes too long to delay a fork, so a child
/// has locks of its own.
std::mutex& compiling_lock(const BodySource& body) {
  static Mutex mutex;
  const std::scoped_lock lock(mutex);
  static auto& locks = *new std::map<std::pair<pid_t, int>, std::mutex>;
  return locks[{getpid(), body.id}];
}

/// The loop of a folding body, whose contributions are its operand.
void contribute_operand(const update::StripData& strip, int begin, int end) {
  const int bytes = strip.body->tracks[0].bytes;
  std::memcpy(static_cast<std::byte*>(strip.tracks[1]) + begin * bytes,
              static_cast<std::byte*>(strip.tracks[0]) + begin * bytes, (end - begin) * bytes);
}

update::StripLoop strip_loop(const BodySource& body) {
  if (body.built_in >= 0) return built_in_loop(body);
  if (body.host_loop == nullptr) {
    const std::scoped_lock lock(compiling_lock(body));
    if (body.host_loop == nullptr) {
      body.host_loop = compile_function(
          message("#include \"ops/update/cpu/strip_loop.h\"\n", update::in_namespace(body, 0),
                  "SERRIED_EXPORT_STRIP(body0::Body)\n"),
          "serried_strip");
    }
  }
  return reinterpret_cast<update::StripLoop>(body.host_loop.load());
}

/// The reduction engine's loops for one of a body's reduces.
struct Folder {
  ReducerLoops loops;
  std::size_t bytes;  ///< Of a value, and of a state.
  void (*store)(const update::TaskView& view, int reduce, int64_t address, int64_t partial,
                const std::byte* state);
};

struct LoadedBody {
  const BodySource* source;
  update::StripLoop loop;
  std::vector<Folder> folders{};
};

LoadedBody load(const BodySource& body) {
  LoadedBody loaded{&body, strip_loop(body)};
  for (const ReducerChoice choice : body.reducers) {
    update::visit_update_reducer(choice, [&]<class Reducer>(Reducer) {
      using State = typename Reducer::State;
      const auto store = [](const update::TaskView& view, int reduce, int64_t address,
                            int64_t partial, const std::byte* state) {
        view.store_result(reduce, address, partial,
                          Reducer::finish(*reinterpret_cast<const State*>(state), 0));
      };
      loaded.folders.push_back({reducer_loops(choice), sizeof(State), store});
    });
  }
  return loaded;
}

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
    if (task_rows.level > 0) {
      for (int i = 0; i < update::kProbesPerUnit; ++i)
        run_share(task_rows.probed(index * update::kProbesPerUnit + i));
      return;
    }
    const Tile tile = find_tile(task_rows.rows, task_rows.tiling, index);
    for (int i = 0; i <= tile.rows; ++i) run_share(task_rows.owned(tile, i));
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
        partial = view_(task_.rows)->partial_slot(*share, task_.columns, column);
        view_.enter_row(at, share->row, follower_.start + share->first);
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
      folder.store(view_, strand.reduce, strand.address, strand.partial, state.data());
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
        panels.emplace_back(
            i, LanePanel(folder.loops, folder.bytes, length, width, lanes + i * panel_bytes));
      ++i;
    }
    for (int place = 0; place < length; ++place) {
      strip_.add(at.positions.data(), width, follower_);
      strip_.run();
      for (const auto& [i, panel] : panels)
        body_.folders[i].loops.step(0, panel.states_for(place), strip_.contributions(i), 0, width);
      view_.advance(at, update::kStrandSteps, 1);
    }
    for (const auto& [i, panel] : panels) {
      panel.join();
      const Folder& folder = body_.folders[i];
      const int64_t step = view_.steps(update::kColumnSteps)[operands_ + i];
      for (int column = 0; column < width; ++column) {
        folder.store(view_, i, at[operands_ + i] + column * step,
                     partial < 0 ? partial : partial + column,
                     panel.states_for(0) + column * folder.bytes);
      }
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

}  // namespace

void prepare_update(const BodySource& body) { strip_loop(body); }

void prepare_folding(const BodySource& body) {
  body.host_loop = reinterpret_cast<void*>(contribute_operand);
}

void run_update(const update::Schedule& schedule, const Table& numbers, const Context& context) {
  const void* table = schedule.table.bytes.data();
  const auto scratch = std::make_unique_for_overwrite<std::byte[]>(schedule.scratch_bytes);
  for (std::size_t number = 0; const auto& [stage, bytes] : schedule.launches) {
    std::vector<LoadedBody> bodies;
    for (const BodySource* body : schedule.bodies.of_stage(number)) bodies.push_back(load(*body));
    ++number;
    const update::Task* tasks = stage.tasks.in(table);
    const auto view_of = [&](int64_t i) {
      return update::TaskView(tasks[i], bodies[tasks[i].body].source->track_count(), table,
                              reinterpret_cast<const uint64_t*>(numbers.bytes.data()),
                              address_of(scratch.get()));
    };
    // The busy units of all tasks, one after the other.
    const int64_t count = stage.task_count;
    const int64_t* all_units = stage.first_units.in(table);
    std::vector<int64_t> firsts(count + 1);
    std::vector<int64_t> skipped(count);
    for (int64_t i = 0; i < count; ++i) {
      const Extent busy =
          busy_units(view_of(i), *bodies[tasks[i].body].source, all_units[i + 1] - all_units[i]);
      firsts[i + 1] = firsts[i] + busy.length;
      skipped[i] = busy.start;
    }
    parallel_for(
        firsts[count], bytes < kLeastThreadedUpdateBytes ? 1 : context.threads, [&](int64_t unit) {
          const int64_t i =
              last_started(count, unit, SerialProbe{}, [&](int64_t task) { return firsts[task]; });
          const update::TaskView view = view_of(i);
          Unit(view, bodies[tasks[i].body]).run(skipped[i] + unit - firsts[i]);
        });
  }
}

}  // namespace serried::cpu
