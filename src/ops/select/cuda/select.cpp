// Plans and launches the kernels of top-k and sort, from what the host knows.
//
// The first kernel sorts lines into classes by length, in lists on the device, and the host
// launches every class that the shapes allow. For 32-bit keys, a line is taken thus:
// - Up to 16 values: a thread for each value counts those before it.
// - Up to 64, for k up to 8, where a warp has many: a thread merges runs of 8 into its best 8.
// - Up to 256, for k up to 16: a team of 8 lanes drops what cannot pass a bound, and ranks the
//   rest. Teams need adjacent values of 4 bytes, or of fewer if no row can pass 256. A kernel with
//   teams lists every longer line.
// - Up to 352: a warp drops what cannot pass a bound and sorts the rest, or for k past 64 sorts
//   all.
// - Up to 64 k, at least 1024: likewise for k up to 64. For k up to 4096, a block finds a bound
//   from a sample or by 11-bit digits, and sorts the rest. A block sorts up to 8704 values.
// - Longer: levels, and then a warp, or a block if k is past 64 or dense lines are few. A larger k
//   or a sort takes the radix sort.
//
// Levels hold the least key of each 32 below them. The k smallest keys lie under the k smallest of
// the level above, so the way down looks at about 32 k on each. No buffer can overflow: a warp that
// fills its storage sorts it and keeps k, and a block narrows its bound and looks again, by index
// if keys are tied.
#include <algorithm>
#include <array>

#include "base/message.h"
#include "ops/select/cuda/list_plan.h"
#include "ops/select/problem.h"
#include "ops/select/tuning.h"
#include "rows/cuda/device_table.h"
#include "rows/cuda/small_call.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"

namespace serried::cuda {
namespace {

/// Which kernels a call needs, and their scratch.
struct SelectPlan : ListPlan {
  /// Which kernel takes the long lines.
  enum class Finish : unsigned char { warps, small_blocks, large_blocks, radix_sort };

  Finish finish = Finish::radix_sort;
  bool is_small;   ///< Warps take lines of any length, which saves the lists and two kernels.
  bool has_teams;  ///< The first kernel takes short lines with teams, and not with whole warps.
  bool has_thread_lines;  ///< And with single threads, where many are short enough.

  explicit SelectPlan(const Selection& selection);

  [[nodiscard]] bool has_upper_levels() const;

  /// Sets the arguments' pointers into scratch.
  void carve(Carver& carver);

 private:
  void choose_classes();
  void carve_radix(Carver& carver);
};

bool suits_teams(const Selection& selection, bool lists_lines) {
  const int bytes = info(selection.source.dtype).bytes;
  if (bytes > 4 || selection.walked || selection.counts.most > kTeamMostK) return false;
  // The list of lines that are too long for a team would be too much scratch for narrower values.
  return selection.source.longest <= kTeamLine || (lists_lines && bytes == 4);
}

bool is_small_call(const Selection& selection) {
  const Source& source = selection.source;
  return allows_small_calls() && selection.counts.most <= kWarpMostK &&
         source.longest > kTeamLine && source.longest <= kSmallSelectLine &&
         source.rows.values * source.features <= kSmallSelectValues &&
         source.rows.values <= source.rows.count * kChunk;
}

bool suits_thread_lines(const SelectArguments& arguments) {
  const Source& source = arguments.selection.source;
  return arguments.selection.counts.most <= kThreadMostK && source.longest > kTinyLine &&
         source.rows.values <= source.rows.count * kThreadLine &&
         arguments.lines_per_warp >= kLeastThreadLines;
}

SelectPlan::SelectPlan(const Selection& selection)
    : ListPlan(selection),
      is_small(lists_lines && is_small_call(selection)),
      has_teams(!is_small && suits_teams(selection, lists_lines)),
      has_thread_lines(has_teams && suits_thread_lines(arguments)) {
  if (has_teams) arguments.lines_per_warp = std::max(arguments.lines_per_warp, kSelectTeams);
  choose_classes();
}

void SelectPlan::choose_classes() {
  const Selection& selection = arguments.selection;
  const int64_t k = std::min(selection.counts.most, selection.source.longest);
  uint32_t by_warp = kWarp * kWarpSortItems;
  uint32_t by_small_block = kSmallBlockThreads * block_sort_items(element_bytes);
  uint32_t by_large_block = kLargeBlockThreads * block_sort_items(element_bytes);
  if (k <= large_most_k(element_bytes)) {
    by_large_block = arguments.longest_level = longest_level(static_cast<int>(k));
    finish = k <= kWarpMostK    ? Finish::warps
             : k <= kSmallMostK ? Finish::small_blocks
                                : Finish::large_blocks;
    if (!lists_lines && selection.source.longest > by_large_block && k > kMostKOfFewWarps &&
        arguments.line_count <= kFewLongLines)
      finish = Finish::large_blocks;
    if (k <= kSmallMostK) by_small_block = by_large_block;
    if (finish == Finish::warps) by_warp = has_teams ? kTeamLine : by_large_block;
  }
  if (is_small) by_warp = by_small_block = by_large_block = kSmallSelectLine;
  divide({by_warp, by_small_block, by_large_block},
         finish == Finish::radix_sort ? radix_tile(element_bytes) : kChunk);
}

bool SelectPlan::has_upper_levels() const {
  return ceil_div(arguments.selection.source.longest, int64_t{kChunk}) > arguments.longest_level;
}

void SelectPlan::carve(Carver& carver) {
  carve_lists(carver);
  if (!has(kLongLines)) return;
  if (finish == Finish::radix_sort) return carve_radix(carver);
  const int64_t bytes = arguments.lists[kLongLines].most_tickets * element_bytes;
  for (int level = 1; level < (has_upper_levels() ? kLevels : 3); ++level)
    arguments.levels[level] = carver.take<std::byte>(level == 1 ? kWarp * bytes : bytes);
}

void SelectPlan::carve_radix(Carver& carver) {
  const Selection& selection = arguments.selection;
  const LineList& list = arguments.lists[kLongLines];
  const int64_t values = selection.source.rows.values * selection.features.value;
  const bool output_holds_keys =
      selection.mark == 0 && selection.values.step == element_bytes && selection.keeps_rows;
  RadixScratch& radix = arguments.radix;
  const int bits = std::clamp(selection.key_bits, 1, 8 * element_bytes);
  radix.passes = ceil_div(bits, 8);
  radix.digit_bits = ceil_div(bits, radix.passes);
  for (int side = 0; side < std::min(radix.passes - 1, 2); ++side) {
    if (side == 0 || !output_holds_keys)
      radix.keys[side] = carver.take<std::byte>(values * element_bytes);
    radix.indices[side] = carver.take<uint32_t>(values);
  }
  radix.next_ticket = carver.take<uint32_t>(1);
  radix.tile_starts = carver.take<uint32_t>(list.most_tickets * kRadixDigits);
  radix.line_ends = carver.take<uint32_t>(list.capacity * kRadixDigits);
  radix.span_ends =
      carver.take<uint32_t>(std::min<int64_t>(list.most_tickets, kMostRadixSpans) * kRadixDigits);
}

/// Each is compiled by itself, so that a call compiles only what it launches.
enum class Stage : unsigned char {
  short_lines,
  small_sort,
  large_sort,
  small_select,
  large_select,
  levels,
  descend,
  radix_sort
};

constexpr int kStages = static_cast<int>(Stage::radix_sort) + 1;

BlockShape block_shape(const SelectPlan& plan, Stage stage) {
  return visit_width(plan.element_bytes, [&]<class Bits>(Bits) -> BlockShape {
    using Key = KeyOf<Bits>;
    switch (stage) {
      case Stage::small_sort:
        return {kSmallBlockThreads, sizeof(SortStorage<Key, kSmallBlockThreads>)};
      case Stage::large_sort:
        return {kLargeBlockThreads, sizeof(SortStorage<Key, kLargeBlockThreads>)};
      case Stage::small_select:
        return {kSmallBlockThreads, sizeof(SelectStorage<Key, kSmallBlockThreads>)};
      case Stage::large_select:
        return {kLargeBlockThreads, sizeof(SelectStorage<Key, kLargeBlockThreads>)};
      case Stage::radix_sort:
        return {kLargeBlockThreads, sizeof(RadixStorage<Bits>)};
      default:
        return {kBlockThreads, kWarpsPerBlock * (stage == Stage::short_lines && plan.has_teams
                                                     ? sizeof(WarpStorage<Bits, true>)
                                                     : sizeof(WarpStorage<Bits>))};
    }
  });
}

Program make_program(const SelectPlan& plan, Stage stage) {
  switch (stage) {
    case Stage::short_lines:
      return {"ops/select/cuda/by_warps.cuh",
              {plan.kernel("select_short_lines",
                           message(std::boolalpha, plan.has_teams, ", ", plan.has_thread_lines))}};
    case Stage::descend:
      return {"ops/select/cuda/by_warps.cuh", {plan.kernel("descend_by_warps")}};
    case Stage::levels:
      return {"ops/select/cuda/levels.cuh", {plan.kernel("find_levels")}};
    case Stage::radix_sort:
      return {"ops/select/cuda/radix_sort.cuh",
              {plan.kernel("count_digits"), "serried::cuda::sum_span_ends",
               "serried::cuda::find_digit_starts", plan.kernel("scatter_digits")}};
    default:
      const bool sorts = stage == Stage::small_sort || stage == Stage::large_sort;
      return {"ops/select/cuda/by_blocks.cuh",
              {plan.kernel(sorts ? "sort_by_blocks" : "select_by_blocks",
                           std::to_string(block_shape(plan, stage).threads))}};
  }
}

std::string program_key(const SelectPlan& plan, Stage stage) {
  return {'s',
          static_cast<char>(stage),
          static_cast<char>(plan.element_bytes),
          static_cast<char>(plan.arguments.selection.walked),
          static_cast<char>(stage == Stage::short_lines && plan.has_teams),
          static_cast<char>(stage == Stage::short_lines && plan.has_thread_lines)};
}

/// Calls `visit(stage, the lines that it takes)` in the order of their launches.
template <class Visit>
void for_each_stage(const SelectPlan& plan, Visit visit) {
  using Finish = SelectPlan::Finish;
  const bool sorts = plan.finish == Finish::radix_sort;
  const Stage selecting = plan.finish == Finish::warps          ? Stage::descend
                          : plan.finish == Finish::small_blocks ? Stage::small_select
                                                                : Stage::large_select;
  if (plan.has_short_lines()) visit(Stage::short_lines, kLineClasses);
  if (selecting == Stage::descend) {
    if (plan.has(kLongLines)) visit(Stage::levels, kLongLines);
    if (plan.has(kLongLines) || plan.has(kSmallBlockLines)) visit(selecting, kLongLines);
    return;
  }
  if (plan.has(kSmallBlockLines))
    visit(selecting == Stage::small_select ? selecting : Stage::small_sort, kSmallBlockLines);
  if (plan.has(kLargeBlockLines)) visit(sorts ? Stage::large_sort : selecting, kLargeBlockLines);
  if (!plan.has(kLongLines)) return;
  visit(sorts ? Stage::radix_sort : Stage::levels, kLongLines);
  if (!sorts) visit(selecting, kLongLines);
}

void run_stage(const Stream& stream, const SelectPlan& plan, Stage stage, LineClass lines,
               const Kernels& kernels) {
  const SelectArguments& arguments = plan.arguments;
  const BlockShape shape = block_shape(plan, stage);
  const int64_t resident = resident_blocks(stream, shape.threads);
  if (stage == Stage::short_lines)
    return launch(stream, kernels[0], plan.blocks_for_short_lines(stream), {&arguments}, shape);

  const LineList& list = arguments.lists[lines];
  if (stage == Stage::levels) {
    const auto find_levels = [&](int level, int spacing) {
      launch(stream, kernels[0], ceil_div<int64_t>(list.most_tickets, spacing * kWarpsPerBlock),
             {&arguments, &level, &spacing});
    };
    find_levels(0, plan.lists_lines ? kMinimaSpan : 1);
    if (plan.has_upper_levels()) find_levels(2, kChunk / 2);
  } else if (stage == Stage::radix_sort) {
    const auto spans = static_cast<int>(std::min(
        {list.most_tickets, resident * (shape.threads / kBlockThreads), int64_t{kMostRadixSpans}}));
    for (int pass = 0; pass < arguments.radix.passes; ++pass) {
      launch(stream, kernels[0], spans, {&arguments, &pass});
      launch(stream, kernels[1], kRadixDigits / kSummedDigits, {&arguments.radix, &spans});
      launch(stream, kernels[2], spans, {&arguments});
      launch(stream, kernels[3], std::min(list.most_tickets, resident), {&arguments, &pass}, shape);
    }
  } else if (stage == Stage::descend) {
    const int64_t most = list.capacity + arguments.lists[kSmallBlockLines].capacity;
    launch(stream, kernels[0], std::min(most, resident * kDescendWaves), {&arguments}, shape);
  } else {
    launch(stream, kernels[0], plan.blocks_for(lines, stream, shape.threads, kBlockLineWaves),
           {&arguments, &lines}, shape);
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
  SideBySideLoader loader(stream);
  std::array<const Kernels*, kStages> kernels{};
  for_each_stage(plan, [&](Stage stage, LineClass) {
    kernels[static_cast<int>(stage)] =
        &loader.add(program_key(plan, stage), [&] { return make_program(plan, stage); });
  });
  loader.finish();
  const Scratch scratch(stream, [&](Carver& carver) { plan.carve(carver); });
  plan.clear_lists(stream);
  for_each_stage(plan, [&](Stage stage, LineClass lines) {
    run_stage(stream, plan, stage, lines, *kernels[static_cast<int>(stage)]);
  });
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
