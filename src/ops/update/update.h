// Jobs and groups. Errors from here do not name the operator yet.
#pragma once

#include "base/mutex.h"
#include "ops/update/footprint.h"
#include "ops/update/plan.h"
#include "runtime/cuda/compiler.h"

namespace serried::ops {

/// All that follows from a job's tensors: it is checked, planned and compiled.
struct PlannedJob {
  PlannedJob(std::shared_ptr<const update::BoundArguments> bound, const update::NameSet& moving);

  /// Whether it serves for `now`, where only the `moved` names lie elsewhere.
  [[nodiscard]] bool follows(const update::BoundArguments& now, const update::NameSet& moved) const;

  /// On the host, checks the chosen rows, and that operands' rows are equally long. They may change
  /// between runs.
  void check_rows() const;

  std::shared_ptr<const update::BoundArguments> arguments;
  update::Moves moves;
  update::Footprint footprint;
  update::JobPlan plan;
};

/// A job at one moment. Jobs that differ in their numbers and shifts alone share the plan.
struct BoundJob {
  std::shared_ptr<const update::BoundArguments> arguments;
  std::shared_ptr<const PlannedJob> planned;
  std::shared_ptr<const std::vector<int64_t>> shifts;
};

/// Runs jobs together, and keeps their schedule while their plans stay the same.
class Runner {
 public:
  /// With `in_turn`, it is for run_in_turn().
  explicit Runner(bool in_turn = false) : in_turn_(in_turn) {}

  /// Throws if the jobs conflict.
  std::shared_ptr<const update::Schedule> schedule(std::span<const BoundJob> jobs);
  void run(std::span<const BoundJob> jobs, const Context& context);

 private:
  std::shared_ptr<const Table> numbers(std::span<const BoundJob> jobs);

  bool in_turn_;
  Mutex mutex_;
  std::vector<BoundJob> scheduled_;
  std::shared_ptr<const update::Schedule> schedule_;
  std::shared_ptr<const Table> numbers_;
};

class JobState {
 public:
  explicit JobState(std::shared_ptr<const update::Definition> definition)
      : definition_(std::move(definition)) {}

  [[nodiscard]] const std::shared_ptr<const update::Definition>& definition() const {
    return definition_;
  }

  /// The job as it would be with `given`. With `keeps_rest`, other names stay as they are.
  [[nodiscard]] BoundJob with(const Arguments& given, bool keeps_rest) const;
  [[nodiscard]] BoundJob current() const;
  void commit(BoundJob job);

  void run(const BoundJob& job, const Context& context) { runner_.run({&job, 1}, context); }

  /// Runs `first`, which has a reduction for each row, and then `job` over the same rows, in one
  /// pass where it can. `job` may read those results. It has to write nothing that either job
  /// reads, as it may run twice on an element, and the first time with any value for its row.
  void run_in_turn(JobState& first_state, const BoundJob& first, const BoundJob& job,
                   const Context& context);

  /// Binds all names anew. The job is kept only so that the next such call can share its plan.
  BoundJob prepare(const Arguments& given);

 private:
  std::shared_ptr<const update::Definition> definition_;
  mutable Mutex mutex_;
  BoundJob current_;
  Runner runner_;
  Runner in_turn_{true};
};

class GroupState {
 public:
  explicit GroupState(std::vector<std::shared_ptr<JobState>> jobs);

  void set(const Arguments& params);
  [[nodiscard]] std::vector<BoundJob> current() const;
  void run(std::span<const BoundJob> jobs, const Context& context) { runner_.run(jobs, context); }

  /// The kernels that run() needs on a GPU, wherever the tensors are.
  std::vector<cuda::Program> gpu_programs();

 private:
  std::vector<std::shared_ptr<JobState>> jobs_;
  Runner runner_;
};

/// Whether `name` is one of the definition's params.
bool has_param(const update::Definition& definition, std::string_view name);

}  // namespace serried::ops
