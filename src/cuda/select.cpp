#include "cuda/select.h"

#include <array>

#include "cuda/device_table.h"
#include "cuda/launch.h"
#include "cuda/scratch.h"
#include "cuda/select_plan.h"

namespace serried::cuda {
namespace {

/// Each is compiled by itself, so that a call compiles only what it launches.
enum class Stage : unsigned char {
  short_lines,
  small_blocks,
  large_blocks,
  levels,
  descend,
  radix_sort
};

/// Blocks for each that fits on the GPU, where only the device knows how many lines there are.
constexpr int kListWaves = 4;
constexpr int kWarpsPerBlock = kBlockThreads / kWarp;

Program make_program(const SelectPlan& plan, Stage stage) {
  const std::string bits =
      visit_width(plan.element_bytes, []<class Bits>(Bits) { return type_name<Bits>(); });
  const auto kernel = [&](const char* name, const auto&... more) {
    return message("serried::cuda::", name, '<', bits, ", ", std::boolalpha,
                   plan.arguments.selection.walked, more..., '>');
  };
  switch (stage) {
    case Stage::short_lines:
      return {"cuda/kernels/select_by_warps.cuh", {kernel("select_short_lines")}};
    case Stage::descend:
      return {"cuda/kernels/select_by_warps.cuh", {kernel("descend_by_warps")}};
    case Stage::levels:
      return {"cuda/kernels/find_levels.cuh", {kernel("find_levels")}};
    case Stage::radix_sort:
      return {"cuda/kernels/radix_sort.cuh", {kernel("count_digits"), kernel("scatter_digits")}};
    default:
      const int items =
          stage == Stage::small_blocks ? kSmallSortItems : large_sort_items(plan.element_bytes);
      return {"cuda/kernels/select_by_blocks.cuh", {kernel("select_by_blocks", ", ", items)}};
  }
}

std::size_t shared_bytes(const SelectPlan& plan, Stage stage) {
  return visit_width(plan.element_bytes, [&]<class Bits>(Bits) {
    return stage == Stage::small_blocks ? sizeof(BlockRoom<KeyOf<Bits>, kSmallSortItems>)
           : stage == Stage::large_blocks
               ? sizeof(BlockRoom<KeyOf<Bits>, large_sort_items(sizeof(Bits))>)
               : kWarpsPerBlock * sizeof(WarpRoom<Bits>);
  });
}

/// Calls `visit(stage, the lines that it takes)` in the order of their launches.
template <class Visit>
void for_each_stage(const SelectPlan& plan, Visit visit) {
  using Finish = SelectPlan::Finish;
  if (plan.has_short_lines()) visit(Stage::short_lines, kLineClasses);
  if (plan.has(kSmallBlockLines)) visit(Stage::small_blocks, kSmallBlockLines);
  if (plan.has(kLargeBlockLines)) visit(Stage::large_blocks, kLargeBlockLines);
  if (!plan.has(kLongLines)) return;
  if (plan.finish == Finish::radix_sort) return visit(Stage::radix_sort, kLongLines);
  visit(Stage::levels, kLongLines);
  visit(plan.finish == Finish::warps          ? Stage::descend
        : plan.finish == Finish::small_blocks ? Stage::small_blocks
                                              : Stage::large_blocks,
        kLongLines);
}

void run_stage(const Stream& stream, const SelectPlan& plan, Stage stage, LineClass lines) {
  const SelectArguments& arguments = plan.arguments;
  const std::string key{'s', static_cast<char>(stage), static_cast<char>(plan.element_bytes),
                        static_cast<char>(arguments.selection.walked)};
  const auto& kernels = load_kernels(stream, key, [&] { return make_program(plan, stage); });
  const auto blocks_of = [](int64_t work, int64_t per_warp) {
    return ceil_div(work, per_warp * kWarpsPerBlock);
  };
  if (stage == Stage::short_lines) {
    return launch(stream, kernels[0],
                  blocks_of(arguments.selection.line_count(), arguments.lines_per_warp),
                  {&arguments}, shared_bytes(plan, stage));
  }

  const LineList& list = arguments.lists[lines];
  const int64_t multiprocessors = stream.gpu().multiprocessors;
  if (stage == Stage::levels) {
    for (const int level : {0, 2}) {
      if (level == 0 || plan.has_upper_levels())
        launch(stream, kernels[0],
               blocks_of(list.most_tickets, level == 0 ? kMinimaSpan : kChunk / 2),
               {&arguments, &level});
    }
  } else if (stage == Stage::radix_sort) {
    const int64_t blocks = std::min(
        {list.most_tickets, multiprocessors * kRadixBlocks, int64_t{SelectPlan::kMostRadixBlocks}});
    for (int pass = 0; pass < plan.element_bytes; ++pass) {
      for (CUfunction kernel : kernels) launch(stream, kernel, blocks, {&arguments, &pass});
    }
  } else {
    const int resident = stage == Stage::small_blocks ? kSmallSelectBlocks : kLargeSelectBlocks;
    const int64_t blocks = std::min(list.capacity, multiprocessors * resident * kListWaves);
    launch(stream, kernels[0], blocks, {&arguments, &lines}, shared_bytes(plan, stage));
  }
}

}  // namespace

void select(const SelectProblem& problem, const Context& context) {
  const Stream stream(context);
  const DeviceTable source_table(stream, problem.source_table);
  const DeviceTable values_table(stream, problem.values_table);
  Selection selection = problem.selection;
  selection.source = source_table.relocate(selection.source);
  selection.values.rows = values_table.relocate(selection.values.rows);

  SelectPlan plan(selection);
  const Scratch scratch(stream, [&](Carver& carver) { plan.carve(carver); });
  if (plan.lists_lines) {
    check(driver().cuMemsetD8Async(address(plan.arguments.lists[0].totals), 0,
                                   kLineClasses * sizeof(uint64_t), stream.handle()),
          "selecting");
  }
  for_each_stage(plan,
                 [&](Stage stage, LineClass lines) { run_stage(stream, plan, stage, lines); });
  source_table.keep();
  values_table.keep();
}

std::size_t select_scratch_bytes(const Selection& selection) {
  Carver sizing(nullptr);
  SelectPlan(selection).carve(sizing);
  return sizing.used();
}

std::vector<Program> select_programs(const Selection& selection) {
  const SelectPlan plan(selection);
  std::vector<Program> programs;
  for_each_stage(plan,
                 [&](Stage stage, LineClass) { programs.push_back(make_program(plan, stage)); });
  return programs;
}

}  // namespace serried::cuda
