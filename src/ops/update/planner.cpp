// From a job's arguments to its tasks.
#include <bit>
#include <utility>

#include "base/checks.h"
#include "base/dims.h"
#include "ops/update/plan.h"
#include "ops/update/recorder.h"
#include "ops/update/traversal.h"

namespace serried::update {
namespace {

constexpr uint32_t kRowAndPlaceAxes = kRowAxis | kPlaceAxis;

/// One reduction that some work feeds.
struct Goal {
  ReduceTrack target;
  const Name* name;
  DType work;
};

/// A body to run over a shape. A reduction that it cannot finish leaves work for the next stage.
struct Work {
  const BodySource* body;
  Dims shape;
  std::optional<Rows> rows{};
  std::vector<Track> tracks{};  ///< The operands, to begin with.
  std::vector<Goal> goals{};
  uint64_t per_row = 0;
  int level = 0;
  Task task{};
  std::vector<OwnRows> own_rows{};
  bool in_blocks = false;
  int64_t long_rows = -1;  ///< As in TaskRows.
  TaskChoice choice{};
};

// NOLINTBEGIN(misc-no-recursion): each fold has a 1024th of the elements
class Planner {
 public:
  Planner(const UpdateTuning& tuning, const Moves& moves, JobPlan& plan)
      : tuning_(tuning), plan_(plan), recorder_(moves, plan.records), traversal_(tuning) {}

  /// Returns the first stage at which all of the member's results are there.
  int add_member(const Definition& definition, Member& member) {
    if (body_ == nullptr || member.signature != signature_) choose_bodies(definition, member);
    Work& work = member_work_;
    work.body = body_;
    work.in_blocks = suits_blocks(member);
    include(work.in_blocks ? plan_.bodies.in_blocks : plan_.bodies.updating, *body_);
    work.shape = member.shape;
    work.rows = member.rows;
    work.per_row = member.signature.per_row;
    work.tracks = member.operands;
    work.own_rows = member.own_rows;
    for (int i = 0; i < definition.operands; ++i) {
      if (body_->tracks[i].use == Use::none) work.tracks[i] = still_track(work.shape);
    }
    work.goals.clear();
    for (int name = definition.operands; const ReduceTrack& target : member.targets) {
      work.goals.push_back({target, &definition.names[name], member.signature.dtypes[name]});
      ++name;
    }
    work.task = {};
    work.long_rows = -1;
    work.choice = recorder_.record_choice(member, *body_);
    recorder_.record(member, *body_, work.task);
    const int end = add(work, 0);
    plan_.bodies.transposes = traversal_.met_transposed();
    return end;
  }

  /// Reduces `from`, which an earlier stage filled. `below` is the work whose chunks' results it
  /// has.
  int fold(const Track& from, const Dims& shape, const Goal& goal, int stage,
           const std::optional<Rows>& rows = {}, const Work* below = nullptr) {
    Work work{&folding_body(*goal.name, goal.work, rows.has_value()), shape, rows, {from}, {goal}};
    if (below != nullptr) {
      work.level = below->level + 1;
      work.long_rows = below->long_rows;
      if (below->choice.part != TaskChoice::Part::none)
        work.choice = {.part = TaskChoice::Part::partials, .model = below->choice.model};
    }
    return add(work, stage);
  }

  /// Gives `track` room in scratch.
  Track allocate(Track track, const Dims& shape, DType dtype) {
    const int64_t bytes = product(shape) * info(dtype).bytes;
    check_result_size(plan_.scratch_bytes, product(shape));
    track.origin = plan_.scratch_bytes;
    track.in_scratch = true;
    plan_.scratch_bytes += static_cast<int64_t>(next_array(bytes));
    return track;
  }

 private:
  /// Whether it has contiguous Ragged operands without features, and code that needs the rows.
  [[nodiscard]] bool suits_blocks(const Member& member) const {
    if (!member.rows || member.rows->offsets.data == nullptr || member.shape.size() != 2 ||
        !member.own_rows.empty() || member.choice || member.targets.size() > 1)
      return false;
    for (int i = 0; i < body_->operands; ++i) {
      const BodySource::Track& track = body_->tracks[i];
      const bool per_row = track.use == Use::read_per_row;
      const int64_t count = per_row ? member.rows->count : member.rows->values;
      const int64_t step = member.operands[i].strides[per_row ? 0 : 1];
      if (track.use != Use::none && count > 1 && step != track.bytes) return false;
    }
    return member.targets.empty() ? member.signature.per_row != 0 || body_->asks_position
                                  : member.targets[0].per_row;
  }

  void choose_bodies(const Definition& definition, const Member& member) {
    signature_ = member.signature;
    body_ = &body_of(definition, signature_);
    for (int name = definition.operands; name < std::ssize(body_->tracks); ++name) {
      const DType work = signature_.dtypes[name];
      include(plan_.bodies.folding, folding_body(definition.names[name], work, false));
      if (member.rows)
        include(plan_.bodies.folding, folding_body(definition.names[name], work, true));
    }
  }

  /// About how many it runs on.
  static int64_t elements_of(const Work& work) {
    const Rows& all = work.choice.model.rows;
    if (!work.rows || all.offsets.data == nullptr) return product(work.shape);
    return product(work.shape) / std::max<int64_t>(all.count / work.rows->count, 1);
  }

  int add(Work& work, int stage) {
    const int leading = leading_operand(work.tracks);
    work.tracks.resize(work.body->tracks.size(), still_track(work.shape));
    add_counters(work);
    const bool by_rows =
        !work.goals.empty() &&
        std::ranges::all_of(work.goals, [](const Goal& goal) { return goal.target.per_row; });
    return by_rows || work.in_blocks || work.choice.part != TaskChoice::Part::none
               ? add_by_rows(work, leading, stage)
               : add_grid(work, leading, stage);
  }

  static void add_counters(Work& work) {
    const Track still = still_track(work.shape);
    Track place = still;
    if (work.rows) {
      place.strides[0] = work.level == 0 ? work.rows->capacity : 0;
      place.strides[1] = 1;
    }
    work.tracks.push_back(work.body->needs_index ? row_major_track(work.shape, 1) : still);
    work.tracks.push_back(place);
    work.tracks.push_back(still);
  }

  static uint32_t strand_axes(const Goal& goal) {
    return goal.target.per_row ? kPlaceAxis : goal.target.reduced;
  }

  /// The first reduction that the strands can run along. The others have their contributions
  /// stored.
  static std::optional<uint32_t> choose_fused(Work& work, const Dims& order) {
    const auto lay_out_stored = [&](std::optional<uint32_t> fused) {
      for (std::size_t i = work.body->operands; const Goal& goal : work.goals) {
        work.tracks[i++] =
            !goal.target.per_row && goal.target.reduced == fused
                ? still_track(work.shape)
                : compact_track(work.shape, order, strand_axes(goal), info(goal.work).bytes);
      }
    };
    for (const Goal& goal : work.goals) {
      if (goal.target.per_row) continue;
      lay_out_stored(goal.target.reduced);
      if (forms_one_strand(work.shape, goal.target.reduced, work.tracks))
        return goal.target.reduced;
    }
    lay_out_stored(std::nullopt);
    return std::nullopt;
  }

  int add_grid(Work& work, int leading, int stage) {
    std::vector<int64_t> row_steps;
    for (int i = 0; work.per_row != 0 && i < work.body->operands; ++i)
      row_steps.push_back((work.per_row >> i & 1) != 0 ? std::exchange(work.tracks[i].strides[0], 0)
                                                       : 0);

    int end = stage + 1;
    std::optional<uint32_t> fused;
    std::vector<int64_t> chunk_steps;
    std::vector<Output> outputs;
    if (!work.goals.empty()) {
      const Dims order = memory_order(work.shape, work.tracks[leading]);
      fused = choose_fused(work, order);
      chunk_steps.resize(work.tracks.size());
      for (std::size_t i = work.body->operands; const Goal& goal : work.goals) {
        Track& track = work.tracks[i];
        DType dtype = goal.work;
        if (goal.target.per_row || goal.target.reduced != fused) {
          track = allocate(track, work.shape, goal.work);
          end = std::max(end, fold(track, work.shape, goal, stage + 1,
                                   goal.target.per_row ? work.rows : std::nullopt));
        } else {
          work.task.fused |= uint64_t{1} << i;
          end = std::max(
              end, route_chunks(work.shape, order, goal, stage, track, chunk_steps[i], dtype));
        }
        outputs.push_back({0, dtype});
        ++i;
      }
    }

    if (fused) {
      traversal_.reducing(work.task, work.shape, work.tracks, leading, *fused, chunk_steps,
                          work.body->moved_bytes);
    } else if (product(work.shape) > 0) {
      traversal_.elementwise(work.task, work.shape, work.tracks, *work.body, leading);
    } else {
      return end;
    }
    std::ranges::copy(row_steps, traversal_.steps(kPerRowSteps));
    // Unless the code or an operand depends on the row, it only matters where rows begin and end.
    // Only on a GPU can the lengths differ, as the host refuses that.
    const bool lengths_may_differ = !work.own_rows.empty() && tuning_.lanes > 1;
    if (work.rows && work.rows->offsets.data != nullptr && work.per_row == 0 &&
        !work.body->asks_position && !lengths_may_differ)
      work.rows = as_one_row(*work.rows);
    emit(work, outputs, {}, ceil_div(work.task.columns, int64_t{work.task.unit_columns}), stage);
    return end;
  }

  /// Sends a fused reduction's results to its target or, if it has several chunks, to another fold.
  int route_chunks(const Dims& shape, const Dims& order, const Goal& goal, int stage, Track& track,
                   int64_t& chunk_step, DType& dtype) {
    const uint32_t reduced = goal.target.reduced;
    Dims partials = shape;
    int64_t length = 1;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if ((reduced >> axis & 1) != 0) length *= std::exchange(partials[axis], 1);
    }
    if (length <= kChunk) {
      track = goal.target.track;
      dtype = goal.target.dtype;
      return stage + 1;
    }
    const int chunk_axis = static_cast<int>(std::bit_width(reduced)) - 1;
    partials[chunk_axis] = chunk_count(length);
    track = allocate(compact_track(partials, order, reduced, info(goal.work).bytes), partials,
                     goal.work);
    const int end = fold(track, partials, goal, stage + 1);
    chunk_step = std::exchange(track.strides[chunk_axis], 0);
    return end;
  }

  int add_by_rows(Work& work, int leading, int stage) {
    const Rows rows = work.rows.value_or(Rows{});
    const bool ragged = rows.offsets.data != nullptr;
    const bool has_chunks =
        TaskRows::items({0, ragged ? rows.values : rows.capacity}, work.level).length > kChunk;
    Dims results = work.shape;
    results[0] = rows.count;
    results[1] = 1;
    Dims partials = work.shape;
    partials[0] = 1;
    partials[1] = 2 * TaskRows::items({0, rows.values}, work.level + 1).length;

    const bool chooses = work.choice.part == TaskChoice::Part::first_chunks;
    if (has_chunks && (chooses || (work.in_blocks && !work.goals.empty())))
      work.long_rows = allocate({}, {chunk_count(rows.values)}, DType::int64).origin;

    int end = stage + 1;
    std::vector<Output> outputs;
    for (std::size_t i = work.body->operands; const Goal& goal : work.goals) {
      // What else the target lacks is reduced last, from a result for each row and feature.
      Goal each = goal;
      const uint32_t later =
          (goal.target.reduced & ~kRowAndPlaceAxes) | (goal.target.per_row ? 0 : kRowAxis);
      const int bytes = info(goal.work).bytes;
      if (later != 0) {
        const Track track = compact_track(results, axis_range(0, results.size()), later, bytes);
        each.target = {allocate(track, results, goal.work), goal.work, 0, true};
      }
      int done = stage + 1;
      outputs.push_back({0, each.target.dtype});
      if (has_chunks) {
        const Track track = allocate(row_major_track(partials, bytes), partials, goal.work);
        outputs.back().partials = track.origin;
        done = fold(track, partials, each, done, rows, &work);
      }
      if (later != 0) {
        const ReduceTrack rest{goal.target.track, goal.target.dtype, later};
        done = fold(each.target.track, results, {rest, goal.name, goal.work}, done);
      }
      end = std::max(end, done);
      work.task.fused |= uint64_t{1} << i;
      work.tracks[i++] = each.target.track;
    }

    traversal_.by_rows(work.task, work.shape, work.tracks, leading);
    // Places count along all values, so the row's own start is already in them.
    for (std::size_t i = 0; const Track& track : work.tracks) {
      traversal_.steps(kRowSteps)[i++] =
          track.strides[0] - (work.level == 0 ? rows.capacity * track.strides[1] : 0);
    }
    if (chooses) {
      emit_chosen(work, outputs);
      return end;
    }
    if (work.in_blocks) {
      const int64_t tiles = rows.count > 0 ? tuning_.block_tiling.tile_count(rows) : 0;
      work.task.unit_columns = tiles >= kManyTiles && tuning_.lanes > 1 ? kTilesPerUnit : 1;
      emit(work, outputs, tuning_.block_tiling, ceil_div<int64_t>(tiles, work.task.unit_columns),
           stage);
      return end;
    }
    const TaskRows task_rows{
        rows, {}, work.task.columns > 1 ? tuning_.wide_tiling : tuning_.row_tiling, work.level, {}};
    const int64_t shares = work.level == 0 ? task_rows.tiling.tile_count(rows)
                                           : ceil_div(task_rows.probes(), int64_t{kProbesPerUnit});
    if (rows.count > 0)
      emit(work, outputs, task_rows.tiling,
           shares * ceil_div(work.task.columns, int64_t{work.task.unit_columns}), stage);
    return end;
  }

  /// The code runs on first chunks and then, if a row may have others, on those.
  void emit_chosen(Work& work, const std::vector<Output>& outputs) {
    const int64_t blocks = ceil_div(work.task.columns, int64_t{work.task.unit_columns});
    const auto emit_part = [&](TaskChoice::Part part, int64_t count) {
      TaskChoice& choice = work.choice;
      choice.part = part;
      // A GPU's thread has a bit of a word for each turn.
      const int most = tuning_.lanes > 1 ? 64 * tuning_.lanes : tuning_.unit_elements;
      const auto even =
          clamped<int64_t>(ceil_div<int64_t>(count * blocks, tuning_.chosen_units), 1, most);
      const auto multiple = lesser<int64_t>(even, tuning_.lanes);
      choice.unit_entries = static_cast<int>(ceil_div(even, multiple) * multiple);
      choice.units = ceil_div<int64_t>(count, choice.unit_entries);
      emit(work, outputs, {}, choice.units * blocks, 0);
    };
    const Rows rows = work.rows.value_or(Rows{});
    emit_part(TaskChoice::Part::first_chunks, rows.count);
    if (work.long_rows >= 0 && rows.count > 0)
      emit_part(TaskChoice::Part::other_chunks, chunk_count(rows.values));
  }

  void emit(Work& work, const std::vector<Output>& outputs, Tiling tiling, int64_t units,
            int stage) {
    if (units == 0) return;
    Table& records = plan_.records;
    Task& task = work.task;
    task.steps = records.append(traversal_.all_steps());
    task.column_sizes = records.append(traversal_.column_sizes());
    task.outputs = records.append(outputs);
    if (work.rows) {
      const TableArray<OwnRows> own = records.append(work.own_rows);
      task.rows = records.append(
          std::vector<TaskRows>{{*work.rows, make_divisor(work.rows->capacity), tiling, work.level,
                                 own, work.long_rows, work.choice}});
    }
    if (std::ssize(plan_.stages) <= stage) plan_.stages.resize(stage + 1);
    const bool notes = work.choice.part == TaskChoice::Part::first_chunks && work.long_rows >= 0;
    (work.in_blocks ? plan_.in_blocks
     : notes        ? plan_.noting
                    : plan_.stages[stage])
        .push_back({task, work.body, units, work.body->moved_bytes * elements_of(work)});
  }

  const UpdateTuning& tuning_;
  JobPlan& plan_;
  Recorder recorder_;
  Traversal traversal_;

  // Neighbouring members are mostly alike.
  Signature signature_;
  const BodySource* body_ = nullptr;
  Work member_work_{};
};
// NOLINTEND(misc-no-recursion)

}  // namespace

void plan_job(const BoundArguments& arguments, const Moves& moves,
              const UpdateTuning& (*tuning_of)(Device), Footprint& footprint, JobPlan& plan) {
  const Definition& definition = arguments.definition();
  MemberReader reader(arguments, moves, footprint, plan.checks);
  std::optional<Planner> made;
  const auto planner = [&]() -> Planner& {
    return made ? *made
                : made.emplace(tuning_of(footprint.device().value_or(Device{})), moves, plan);
  };
  plan.numbers = moves.end();

  // A reduce over all members is one for each member, into scratch, and then one over those.
  struct Overall {
    int reduce;
    Goal goal;
    Track results;
  };
  std::vector<Overall> overall;
  for (int reduce = 0; reduce < definition.reduces; ++reduce) {
    const std::optional<ReduceTrack> target = reader.target_over_members(reduce);
    if (!target) continue;
    const Goal goal{*target, &definition.names[definition.operands + reduce],
                    working_type(target->dtype, arguments.operand_dtypes())};
    include(plan.bodies.folding, folding_body(*goal.name, goal.work, false));
    const Track results{0, {info(goal.work).bytes}};
    overall.push_back(
        {reduce, goal, planner().allocate(results, {arguments.members()}, goal.work)});
  }

  int64_t present = 0;
  int end = 1;
  for (int64_t number = 0; number < arguments.members(); ++number) {
    if (arguments.is_skipped(number)) continue;
    Member& member = reader.read(number);
    for (const auto& [reduce, goal, results] : overall) {
      ReduceTrack& target = member.targets[reduce];
      target.track.origin = results.origin + present * results.strides[0];
      target.track.in_scratch = true;
      target.dtype = goal.work;
    }
    end = std::max(end, planner().add_member(definition, member));
    ++present;
  }
  for (const auto& [reduce, goal, results] : overall) planner().fold(results, {present}, goal, end);
}

}  // namespace serried::update
