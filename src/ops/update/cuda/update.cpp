// Launches the kernel of custom updates.
#include <array>
#include <cstring>

#include "ops/update/cuda/arguments.h"
#include "ops/update/plan.h"
#include "ops/update/tuning.h"
#include "rows/cuda/device_table.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"

namespace serried::cuda {
namespace {

Program stage_program(const update::Bodies& bodies, std::size_t stage) {
  Program program{"ops/update/cuda/update.cuh", {}};
  std::string kernel =
      message("serried::cuda::run_updates<", std::boolalpha, stage == 0 && bodies.transposes);
  for (int number = 0; const update::BodySource* body : bodies.of_stage(stage)) {
    program.source += update::in_namespace(*body, number);
    kernel += message(", body", number++, "::Body");
  }
  program.kernels.push_back(kernel + '>');
  return program;
}

std::string stage_key(const update::Bodies& bodies, std::size_t stage) {
  std::string key{'u', static_cast<char>(stage == 0 && bodies.transposes)};
  for (const update::BodySource* body : bodies.of_stage(stage))
    key.append(reinterpret_cast<const char*>(&body->id), sizeof body->id);
  return key;
}

/// The folding kernel is loaded even if these sizes do not need it, as others may.
std::array<const Kernels*, 2> load_stages(const Stream& stream, const update::Bodies& bodies) {
  SideBySideLoader loader(stream);
  std::array<const Kernels*, 2> kernels{};
  for (const std::size_t stage : {0, 1}) {
    if (bodies.of_stage(stage).empty()) continue;
    kernels[stage] =
        &loader.add(stage_key(bodies, stage), [&] { return stage_program(bodies, stage); });
  }
  loader.finish();
  return kernels;
}

}  // namespace

void prepare_update(const update::BodySource& body) {
  if (body.checked) return;
  compile({"ops/update/body.h", {}, update::in_namespace(body, 0)}, {kOldestArchitecture});
  body.checked = true;
}

std::vector<Program> update_programs(const update::Bodies& bodies) {
  std::vector<Program> programs;
  for (const std::size_t stage : {0, 1}) {
    if (!bodies.of_stage(stage).empty()) programs.push_back(stage_program(bodies, stage));
  }
  return programs;
}

void run_update(const update::Schedule& schedule, const Table& numbers, const Context& context) {
  const Stream stream(context);
  const auto kernels = load_stages(stream, schedule.bodies);

  UpdateArguments arguments;  // NOLINT(*-member-init): most of its numbers stay unused
  const bool few = numbers.bytes.size() <= sizeof arguments.small_numbers;
  if (few) std::ranges::copy(numbers.bytes, reinterpret_cast<std::byte*>(arguments.small_numbers));
  const DeviceTable table(stream, &schedule.table);
  const DeviceTable uploaded(stream, few ? nullptr : &numbers);
  arguments.table = table.data();
  arguments.uploaded_numbers = static_cast<const uint64_t*>(uploaded.data());
  const Scratch scratch(stream, [&](Carver& carver) {
    arguments.scratch = carver.take<std::byte>(schedule.scratch_bytes);
  });

  for (std::size_t stage = 0; stage < schedule.launches.size(); ++stage) {
    arguments.stage = schedule.launches[stage].stage;
    if (arguments.stage.units == 0) continue;
    launch(stream, kernels[std::min<std::size_t>(stage, 1)]->front(),
           ceil_div(arguments.stage.units, int64_t{kUpdateThreads / kWarp}), {&arguments},
           {kUpdateThreads});
  }
  table.keep();
  uploaded.keep();
}

}  // namespace serried::cuda
