// A job's tasks and a group's schedule, and the back ends' entries for them.
#pragma once

#include <span>
#include <vector>

#include "base/table.h"
#include "ops/update/footprint.h"
#include "ops/update/member.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::update {

/// Stage 0 runs the users' code. Later ones only fold what earlier ones left in scratch.
struct Bodies {
  std::vector<const BodySource*> updating;
  std::vector<const BodySource*> in_blocks;  ///< Those of stage 0 whose tasks whole blocks take.
  /// All that the reductions could need at any size, so that no size compiles anything new.
  std::vector<const BodySource*> folding;
  /// Whether some operands run through memory along different axes, however short those are.
  bool transposes = false;
  /// Whether `in_blocks` has two, which take each tile in turn.
  bool in_turn = false;

  [[nodiscard]] const std::vector<const BodySource*>& of_stage(std::size_t stage) const {
    return stage == 0 ? updating : folding;
  }
};

struct DraftTask {
  Task task;
  const BodySource* body;
  int64_t units;
  int64_t bytes;  ///< About what it moves.
};

struct JobPlan {
  Table records;
  std::vector<std::vector<DraftTask>> stages;
  std::vector<DraftTask> in_blocks;  ///< Of stage 0.
  std::vector<DraftTask> noting;     ///< The first chunks of chosen rows, where some may have more.
  Bodies bodies;
  RunChecks checks;
  int64_t scratch_bytes = 0;
  int64_t numbers = 0;

  [[nodiscard]] bool is_one_task_in_blocks() const {
    return in_blocks.size() == 1 && bodies.updating.empty();
  }
};

/// Jobs that run together. Each stage numbers its units once, over all of their tasks.
struct Schedule {
  Schedule(std::span<const JobPlan* const> jobs, bool in_turn);

  Table table;
  struct Launch {
    Stage stage;
    int64_t bytes;
  };
  std::vector<Launch> launches;
  Launch noting{};     ///< Runs before stage 0, with its bodies.
  Launch in_blocks{};  ///< Runs beside stage 0.
  Bodies bodies;       ///< A task's `body` is a position in these.
  int64_t scratch_bytes = 0;
};

/// Adds `body` unless it is there.
void include(std::vector<const BodySource*>& bodies, const BodySource& body);

/// Checks every member on the way, and notes its tensors in `footprint`. `tuning_of` is asked once
/// the device is known.
void plan_job(const BoundArguments& arguments, const Moves& moves,
              const UpdateTuning& (*tuning_of)(Device), Footprint& footprint, JobPlan& plan);

}  // namespace serried::update

namespace serried::cpu {

/// Compiles the body's loop on first use. Throws jit::Rejected if the code is wrong.
void prepare_update(const update::BodySource& body);
/// Likewise for a folding body, which needs no compiler.
void prepare_folding(const update::BodySource& body);

/// `numbers` holds the params' numbers of all the jobs.
void run_update(const update::Schedule& schedule, const Table& numbers, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

/// Has NVRTC read the body alone, which is quick: its kernel depends on the jobs it will run with.
/// Throws jit::Rejected if the code is wrong.
void prepare_update(const update::BodySource& body);

/// The kernel of the first stage and, if there are reductions, that of the others.
std::vector<Program> update_programs(const update::Bodies& bodies);

/// `numbers` holds the params' numbers of all the jobs.
void run_update(const update::Schedule& schedule, const Table& numbers, const Context& context);

}  // namespace serried::cuda
