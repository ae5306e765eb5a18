// Launches the copy engine's kernels.
//
// A kernel is compiled for the cast, the way to its rows, and the kinds of tile in the step. A
// table of up to 1.5 kB travels as its argument. Row tiles are cut at a cache line of the
// destination.
#include <cstring>

#include "ops/copy/copy.h"
#include "ops/copy/cuda/arguments.h"
#include "ops/copy/tuning.h"
#include "ops/offsets/back_ends.h"
#include "rows/cuda/device_table.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"
#include "runtime/cuda/transfer.h"

namespace serried::cuda {
namespace {

std::string cast_name(const CopyStep& step, bool scaled) {
  const auto name = [](auto element) { return type_name<decltype(element)>(); };
  if (step.from == step.to && !scaled) {
    const std::string bits = visit_bits(step.from, name);
    return message("serried::PlainCast<", bits, ", ", bits, ">");
  }
  return message(scaled ? "serried::ScaledCast<" : "serried::PlainCast<",
                 visit_real(step.from, name), ", ", visit_real(step.to, name), ">");
}

Program step_program(const CopyStep& step, bool scaled) {
  const std::string layout =
      std::visit([]<class Layout>(const Layout&) { return type_name<Layout>(); }, step.layout);
  return {"ops/copy/cuda/copy.cuh",
          {message("serried::cuda::copy_tiles<", cast_name(step, scaled), ", ", layout, ", ",
                   std::boolalpha, step.has_short_rows, ", ", step.path_length > 0, ", ",
                   step.has_joins, ", ", step.has_splits, ">")}};
}

std::string step_key(const CopyStep& step, bool scaled) {
  const auto byte = [](auto field) { return static_cast<char>(field); };
  return {'c',
          byte(step.from),
          byte(step.to),
          byte(scaled),
          byte(step.layout.index()),
          byte(step.has_short_rows),
          byte(step.path_length > 0),
          byte(step.has_joins),
          byte(step.has_splits)};
}

Program join_program() {
  return {"ops/copy/cuda/join_offsets.cuh",
          {"serried::cuda::segment_lengths", "serried::cuda::joined_offsets"}};
}

void find_joined_offsets(const Stream& stream, const CopyArguments<RowJoin>& arguments,
                         const Context& context) {
  const RowJoin& join = arguments.layout;
  const auto& kernels = load_kernels(stream, "join", join_program);
  const auto blocks = [](int64_t threads) { return ceil_div(threads, int64_t{kBlockThreads}); };
  if (join.segments.offsets.data != nullptr) {
    const IndexArray lengths = join.segment_lengths();
    launch(stream, kernels[0], blocks(join.segments.count), {&arguments, &lengths});
    offsets_from_lengths(Counts::listed(lengths, join.segments.count), join.segments.offsets,
                         context);
  }
  launch(stream, kernels[1], blocks(join.to.rows.count + 1), {&arguments});
}

bool has_tiles(const CopyStep& step) { return step.path_length > 0 || step.panels.tiles > 0; }

}  // namespace

void copy(const CopyProblem& problem, const Context& context) {
  const CopyPlan& plan = problem.plan;
  if (plan.steps.empty()) return;
  const Stream stream(context);
  const std::vector<std::byte>& bytes = plan.table.bytes;
  const bool small = bytes.size() <= kSmallTableBytes;
  const DeviceTable table(stream, small ? nullptr : &plan.table);

  CopyCall call = problem.call;
  std::byte* scales = nullptr;
  int64_t* segment_starts = nullptr;
  const Scratch scratch(stream, [&](Carver& carver) {
    scales = carver.take<std::byte>(problem.host_scale_bytes);
    const auto* join = std::get_if<RowJoin>(&plan.steps[0].layout);
    if (join != nullptr && join->count.value > kFewJoinedInputs)
      segment_starts = carver.take<int64_t>(join->segments.count + 1);
  });
  if (problem.host_scale_bytes > 0) {
    upload(context, scales, call.scales.data, problem.host_scale_bytes);
    call.scales.data = scales;
  }

  for (const CopyStep& step : plan.steps) {
    const auto run = [&]<class Layout>(const Layout& layout) {
      CopyArguments<Layout> arguments{layout, step.panels,  step.tiling, step.path_length,
                                      call,   table.data(), {}};
      if (small) std::ranges::copy(bytes, reinterpret_cast<std::byte*>(arguments.small_table));
      if constexpr (kSame<Layout, RowJoin>) {
        arguments.layout.keep_starts_in(segment_starts);
        if (&step == plan.steps.data()) find_joined_offsets(stream, arguments, context);
      }
      if (!has_tiles(step)) return;
      const auto& kernels = load_kernels(stream, step_key(step, call.scaled),
                                         [&] { return step_program(step, call.scaled); });
      launch(stream, kernels[0], step.panels.tiles + step.row_tiles(), {&arguments});
    };
    std::visit(run, step.layout);
  }
  table.keep();
}

std::vector<Program> copy_programs(std::span<const CopyStep> steps, bool scaled) {
  std::vector<Program> programs;
  if (!steps.empty() && std::holds_alternative<RowJoin>(steps[0].layout))
    programs.push_back(join_program());
  for (const CopyStep& step : steps) {
    if (has_tiles(step)) programs.push_back(step_program(step, scaled));
  }
  return programs;
}

}  // namespace serried::cuda
