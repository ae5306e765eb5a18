// Launches the kernel of custom updates.
//
// A warp takes one unit, and shares nothing with its block. Aligned, adjacent operands go as
// 16-byte vectors. With other strides or a reduction, a thread or a team of 4, 8 or 32 takes each
// strand. A transposed operand passes through a 32 x 32 tile in shared memory, with strands moved
// back onto the output's sectors, while the other operands are prefetched. Over rows each thread
// follows the offsets, and with a reduction for each row the scheduler's tiles are dealt out by
// length.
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

/// The kernels that a schedule may need.
enum Kind : unsigned char { kUpdating, kFolding, kInBlocks, kKinds };

const std::vector<const update::BodySource*>& bodies_of(const update::Bodies& bodies, int kind) {
  return kind == kInBlocks ? bodies.in_blocks : bodies.of_stage(kind);
}

Program make_program(const update::Bodies& bodies, int kind) {
  std::string source;
  std::string listed;
  for (int number = 0; const update::BodySource* body : bodies_of(bodies, kind)) {
    source += update::in_namespace(*body, number);
    listed += message(number > 0 ? ", body" : "body", number, "::Body");
    ++number;
  }
  const auto kernel = [](const auto&... parts) {
    return message("serried::cuda::", parts..., '>');
  };
  if (kind != kInBlocks) {
    return {"ops/update/cuda/update.cuh",
            {kernel("run_updates<", kind == kUpdating && bodies.transposes ? "true, " : "false, ",
                    listed)},
            source};
  }
  if (!bodies.in_turn)
    return {"ops/update/cuda/tiles.cuh", {kernel("update_tiles<", listed)}, source};
  return {"ops/update/cuda/in_turn.cuh",
          {kernel("update_in_turn<", listed), kernel("update_long_rows<body1::Body")},
          source};
}

std::string program_key(const update::Bodies& bodies, int kind) {
  std::string key{kind == kInBlocks ? 'b' : 'u',
                  static_cast<char>(kind == kInBlocks ? bodies.in_turn
                                                      : kind == kUpdating && bodies.transposes)};
  for (const update::BodySource* body : bodies_of(bodies, kind))
    key.append(reinterpret_cast<const char*>(&body->id), sizeof body->id);
  return key;
}

/// The folding kernel is loaded even if these sizes do not need it, as others may.
std::array<const Kernels*, kKinds> load_all(const Stream& stream, const update::Bodies& bodies) {
  SideBySideLoader loader(stream);
  std::array<const Kernels*, kKinds> kernels{};
  for (int kind = 0; kind < kKinds; ++kind) {
    if (bodies_of(bodies, kind).empty()) continue;
    kernels[kind] =
        &loader.add(program_key(bodies, kind), [&] { return make_program(bodies, kind); });
  }
  loader.finish();
  return kernels;
}

/// With storage for the widest contributions.
BlockShape shape_of_blocks(const update::Bodies& bodies) {
  int bytes = 0;
  for (const update::BodySource* body : bodies.in_blocks) {
    if (!body->reducers.empty())
      bytes = std::max(bytes, update_storage_bytes(body->tracks.back().bytes));
  }
  return {kBlockThreads, static_cast<std::size_t>(bytes)};
}

}  // namespace

void prepare_update(const update::BodySource& body) {
  if (body.checked) return;
  compile({"ops/update/body.h", {}, update::in_namespace(body, 0)}, {kOldestArchitecture});
  body.checked = true;
}

std::vector<Program> update_programs(const update::Bodies& bodies) {
  std::vector<Program> programs;
  for (int kind = 0; kind < kKinds; ++kind) {
    if (!bodies_of(bodies, kind).empty()) programs.push_back(make_program(bodies, kind));
  }
  return programs;
}

void run_update(const update::Schedule& schedule, const Table& numbers, const Context& context) {
  const Stream stream(context);
  const auto kernels = load_all(stream, schedule.bodies);

  UpdateArguments arguments;  // NOLINT(*-member-init): most of its numbers stay unused
  const bool few = numbers.bytes.size() <= sizeof arguments.small_numbers;
  if (few) std::ranges::copy(numbers.bytes, reinterpret_cast<std::byte*>(arguments.small_numbers));
  const DeviceTable table(stream, &schedule.table);
  const DeviceTable uploaded(stream, few ? nullptr : &numbers);
  arguments.table = table.data();
  arguments.uploaded_numbers = static_cast<const uint64_t*>(uploaded.data());
  const bool in_turn = schedule.bodies.in_turn;
  const int64_t blocks = schedule.in_blocks.stage.units / (in_turn ? 2 : 1);
  const Scratch scratch(stream, [&](Carver& carver) {
    arguments.scratch = carver.take<std::byte>(schedule.scratch_bytes);
    arguments.long_parts = carver.take<LongParts>(in_turn ? blocks * update::kTilesPerUnit : 0);
  });

  arguments.stage = schedule.in_blocks.stage;
  if (blocks > 0)
    launch(stream, kernels[kInBlocks]->front(), blocks, {&arguments},
           shape_of_blocks(schedule.bodies));
  const auto launch_warps = [&](Kind kind, const update::Stage& stage) {
    arguments.stage = stage;
    if (stage.units == 0) return;
    launch(stream, kernels[kind]->front(), ceil_div(stage.units, int64_t{kUpdateThreads / kWarp}),
           {&arguments}, {kUpdateThreads});
  };
  launch_warps(kUpdating, schedule.noting.stage);
  for (std::size_t stage = 0; stage < schedule.launches.size(); ++stage)
    launch_warps(stage == 0 ? kUpdating : kFolding, schedule.launches[stage].stage);
  arguments.stage = schedule.in_blocks.stage;
  if (in_turn && schedule.launches.size() > 1)
    launch(stream, kernels[kInBlocks]->back(), blocks, {&arguments}, {kBlockThreads});
  table.keep();
  uploaded.keep();
}

}  // namespace serried::cuda
