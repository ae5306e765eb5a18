#include "ops/update/plan.h"

#include <algorithm>
#include <utility>

namespace serried::update {

void include(std::vector<const BodySource*>& bodies, const BodySource& body) {
  if (std::ranges::find(bodies, &body) == bodies.end()) bodies.push_back(&body);
}

Schedule::Schedule(std::span<const JobPlan* const> jobs, bool in_turn) {
  bodies.in_turn = in_turn;
  std::vector<Task> bases;
  std::size_t stages = 0;
  int64_t numbers = 0;
  for (const JobPlan* job : jobs) {
    Task& base = bases.emplace_back();
    base.records = table.append(job->records.bytes).offset;
    base.scratch = std::exchange(scratch_bytes, scratch_bytes + job->scratch_bytes);
    base.numbers = std::exchange(numbers, numbers + job->numbers);
    stages = std::max(stages, job->stages.size());
    for (const BodySource* body : job->bodies.updating) include(bodies.updating, *body);
    for (const BodySource* body : job->bodies.in_blocks) include(bodies.in_blocks, *body);
    for (const BodySource* body : job->bodies.folding) include(bodies.folding, *body);
    bodies.transposes |= job->bodies.transposes;
  }
  // The order of members and jobs must not make another kernel.
  std::ranges::sort(bodies.updating, {}, &BodySource::text);
  if (!in_turn) std::ranges::sort(bodies.in_blocks, {}, &BodySource::text);
  std::ranges::sort(bodies.folding, {}, &BodySource::text);

  const auto join = [&](const std::vector<const BodySource*>& known, auto drafts_of) {
    std::vector<Task> tasks;
    std::vector<int64_t> first_units{0};
    int64_t bytes = 0;
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      for (const DraftTask& draft : drafts_of(*jobs[job])) {
        Task& task = tasks.emplace_back(draft.task);
        task.records = bases[job].records;
        task.scratch = bases[job].scratch;
        task.numbers = bases[job].numbers;
        task.body = static_cast<int>(std::ranges::find(known, draft.body) - known.begin());
        first_units.push_back(first_units.back() + draft.units);
        bytes += draft.bytes;
      }
    }
    return Launch{
        {table.append(tasks), table.append(first_units), std::ssize(tasks), first_units.back()},
        bytes};
  };
  if (!bodies.in_blocks.empty())
    in_blocks = join(bodies.in_blocks, [](const JobPlan& job) { return std::span(job.in_blocks); });
  noting = join(bodies.updating, [](const JobPlan& job) { return std::span(job.noting); });
  for (std::size_t stage = 0; stage < stages; ++stage) {
    launches.push_back(join(bodies.of_stage(stage), [&](const JobPlan& job) {
      return stage < job.stages.size() ? job.stages[stage] : std::span<const DraftTask>();
    }));
  }
}

}  // namespace serried::update
