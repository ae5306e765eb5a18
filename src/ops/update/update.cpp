#include "ops/update/update.h"

#include <array>
#include <deque>

#include "base/checks.h"
#include "ops/update/plan.h"
#include "ops/update/tuning.h"
#include "runtime/sources.h"

namespace serried {
namespace ops {
namespace {

const update::UpdateTuning& tuning_of(Device device) {
  return device.is_cuda() ? cuda::kUpdateTuning : cpu::kUpdateTuning;
}

void check_together(std::span<const BoundJob> jobs) {
  std::deque<update::Footprint> moved;
  std::vector<const update::Footprint*> footprints;
  for (const BoundJob& job : jobs) {
    const update::Footprint& planned = job.planned->footprint;
    footprints.push_back(job.shifts->empty() ? &planned
                                             : &moved.emplace_back(planned, *job.arguments));
  }
  update::Footprint::check_together(footprints);
}

}  // namespace

PlannedJob::PlannedJob(std::shared_ptr<const update::BoundArguments> bound,
                       const update::NameSet& moving)
    : arguments(std::move(bound)), moves(*arguments, moving), footprint(*arguments) {
  update::plan_job(*arguments, moves, tuning_of, footprint, plan);
  footprint.check_alone();
  check_rows();
  const bool on_gpu = footprint.device().value_or(Device{}).is_cuda();
  try {
    for (const auto* bodies : {&plan.bodies.updating, &plan.bodies.in_blocks}) {
      for (const update::BodySource* body : *bodies)
        on_gpu ? cuda::prepare_update(*body) : cpu::prepare_update(*body);
    }
  } catch (const jit::Rejected& rejected) {
    update::blame_code(arguments->definition(), rejected.what());
    throw;
  }
  if (on_gpu) return;
  for (const update::BodySource* body : plan.bodies.folding) cpu::prepare_folding(*body);
}

void PlannedJob::check_rows() const {
  if (footprint.device().value_or(Device{}).is_cuda()) return;
  for (const update::RowPair& pair : plan.checks.pairs) pair.check();
  for (const update::ChoiceCheck& choice : plan.checks.choices) choice.check();
}

bool PlannedJob::follows(const update::BoundArguments& now, const update::NameSet& moved) const {
  if (moved.none()) return true;
  // Whether two operands with rows share a buffer is decided when they are planned.
  return (moved & ~moves.names()).none() && plan.checks.pairs.empty() &&
         footprint.stays_apart(now, moved);
}

std::shared_ptr<const update::Schedule> Runner::schedule(std::span<const BoundJob> jobs) {
  const std::scoped_lock lock(mutex_);
  const auto keep = [&](auto part) {
    return schedule_ != nullptr && std::ranges::equal(scheduled_, jobs, {}, part, part);
  };
  if (keep(&BoundJob::shifts)) return schedule_;
  if (jobs.size() > 1 && !in_turn_) check_together(jobs);
  if (!keep(&BoundJob::planned)) {
    std::vector<const update::JobPlan*> plans;
    for (const BoundJob& job : jobs) plans.push_back(&job.planned->plan);
    schedule_ = std::make_shared<update::Schedule>(plans, in_turn_);
  }
  scheduled_.assign(jobs.begin(), jobs.end());
  return schedule_;
}

std::shared_ptr<const Table> Runner::numbers(std::span<const BoundJob> jobs) {
  const auto table = std::make_shared<Table>();
  for (const BoundJob& job : jobs) {
    for (const auto bytes : {std::as_bytes(std::span(job.arguments->numbers())),
                             std::as_bytes(std::span(*job.shifts))})
      table->bytes.insert(table->bytes.end(), bytes.begin(), bytes.end());
  }
  // The old table may be on the GPU already.
  const std::scoped_lock lock(mutex_);
  if (numbers_ == nullptr || numbers_->bytes != table->bytes) numbers_ = table;
  return numbers_;
}

void Runner::run(std::span<const BoundJob> jobs, const Context& context) {
  const std::shared_ptr<const update::Schedule> scheduled = schedule(jobs);
  for (const BoundJob& job : jobs) {
    if (const std::optional<Device> device = job.planned->footprint.device())
      check_device(*device, "the job", context.device);
    job.planned->check_rows();
  }
  if (scheduled->launches.empty()) return;
  const std::shared_ptr<const Table> table = numbers(jobs);
  context.device.is_cuda() ? cuda::run_update(*scheduled, *table, context)
                           : cpu::run_update(*scheduled, *table, context);
}

BoundJob JobState::with(const Arguments& given, bool keeps_rest) const {
  BoundJob job = current();
  if (keeps_rest && given.empty()) return job;
  const auto before = std::exchange(job.arguments, nullptr);
  job.arguments = std::make_shared<update::BoundArguments>(definition_, given,
                                                           keeps_rest ? before.get() : nullptr);
  const update::BoundArguments& now = *job.arguments;
  const auto just_moved = before != nullptr ? moved_names(now, *before) : std::nullopt;
  if (just_moved && just_moved->none()) return job;
  // A name that has moved once is planned as one that will again.
  const auto moved = just_moved ? moved_names(now, *job.planned->arguments) : std::nullopt;
  if (!moved || !job.planned->follows(now, *moved)) {
    const update::NameSet moving = moved ? *moved | job.planned->moves.names() : update::NameSet();
    job.planned = std::make_shared<PlannedJob>(job.arguments, moving);
  }
  job.shifts = std::make_shared<std::vector<int64_t>>(job.planned->moves.shifts_to(now));
  return job;
}

BoundJob JobState::current() const {
  const std::scoped_lock lock(mutex_);
  return current_;
}

void JobState::commit(BoundJob job) {
  const std::scoped_lock lock(mutex_);
  current_ = std::move(job);
}

void JobState::run_in_turn(JobState& first_state, const BoundJob& first, const BoundJob& job,
                           const Context& context) {
  if (first.planned->plan.is_one_task_in_blocks() && job.planned->plan.is_one_task_in_blocks())
    return in_turn_.run(std::array{first, job}, context);
  first_state.run(first, context);
  run(job, context);
}

BoundJob JobState::prepare(const Arguments& given) {
  BoundJob job = with(given, false);
  commit(job);
  return job;
}

bool has_param(const update::Definition& definition, std::string_view name) {
  const int found = definition.find(name);
  return found >= 0 && definition.names[found].kind == update::Name::Kind::param;
}

GroupState::GroupState(std::vector<std::shared_ptr<JobState>> jobs) : jobs_(std::move(jobs)) {
  runner_.schedule(current());
}

std::vector<BoundJob> GroupState::current() const {
  std::vector<BoundJob> jobs;
  jobs.reserve(jobs_.size());
  for (const auto& job : jobs_) jobs.push_back(job->current());
  return jobs;
}

void GroupState::set(const Arguments& params) {
  for (const auto& param : params) {
    if (std::ranges::none_of(
            jobs_, [&](const auto& job) { return has_param(*job->definition(), param.first); }))
      fail<TypeError>("no job has a param named '", param.first, "'");
  }
  std::vector<BoundJob> changed;
  for (const auto& job : jobs_) {
    Arguments own;
    for (const auto& param : params) {
      if (has_param(*job->definition(), param.first)) own.insert(param);
    }
    changed.push_back(job->with(own, true));
  }
  runner_.schedule(changed);
  for (std::size_t i = 0; i < jobs_.size(); ++i) jobs_[i]->commit(std::move(changed[i]));
}

std::vector<cuda::Program> GroupState::gpu_programs() {
  return cuda::update_programs(runner_.schedule(current())->bodies);
}

}  // namespace ops

Update::Update(std::string code, const UpdateNames& names, Rounding rounding)
    : last_(as_operator("Update", [&] {
        return std::make_shared<ops::JobState>(
            std::make_shared<update::Definition>(std::move(code), names, rounding));
      })) {}

Job Update::bind(const Arguments& arguments) const {
  auto state = std::make_shared<ops::JobState>(last_->definition());
  as_operator("Update", [&] { state->commit(state->with(arguments, false)); });
  return Job(std::move(state));
}

void Update::run(const Arguments& arguments, const Context& context) const {
  as_operator("Update", [&] { last_->run(last_->prepare(arguments), context); });
}

void Job::rebind(const Arguments& arguments) const {
  as_operator("Update", [&] { state_->commit(state_->with(arguments, true)); });
}

void Job::run(const Context& context) const {
  as_operator("Update", [&] { state_->run(state_->current(), context); });
}

Group::Group(const std::vector<Job>& jobs)
    : state_(as_operator("Group", [&] {
        std::vector<std::shared_ptr<ops::JobState>> states;
        states.reserve(jobs.size());
        for (const Job& job : jobs) states.push_back(job.state());
        return std::make_shared<ops::GroupState>(std::move(states));
      })) {}

void Group::set(const Arguments& params) const {
  as_operator("Group", [&] { state_->set(params); });
}

void Group::run(const Context& context) const {
  as_operator("Group", [&] { state_->run(state_->current(), context); });
}

}  // namespace serried
