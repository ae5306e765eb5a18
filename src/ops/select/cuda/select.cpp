// Plans and launches the kernels of top-k and sort, from what the host knows.
#include <algorithm>
#include <array>

#include "base/carver.h"
#include "base/message.h"
#include "ops/select/cuda/arguments.h"
#include "ops/select/problem.h"
#include "ops/select/tuning.h"
#include "rows/cuda/device_table.h"
#include "rows/cuda/small_call.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"

namespace serried::cuda {
namespace {

/// Which kernels a call needs, and their scratch.
struct SelectPlan {
  /// Which kernel takes the long lines.
  enum class Finish : unsigned char { warps, small_blocks, large_blocks, radix_sort };

  SelectArguments arguments{};
  int element_bytes;
  Finish finish = Finish::radix_sort;
  bool lists_lines;  ///< Otherwise all lines have one length, and so one class.
  bool is_small;     ///< Warps take lines of any length, which saves the lists and two kernels.
  bool has_teams;    ///< The first kernel takes short lines with teams, and not with whole warps.

  explicit SelectPlan(const Selection& selection);

  /// Whether the first kernel has lines to take or to list.
  [[nodiscard]] bool has_short_lines() const;
  [[nodiscard]] bool has(LineClass lines) const { return arguments.lists[lines].capacity > 0; }
  [[nodiscard]] bool has_upper_levels() const;

  /// Sets the arguments' pointers into scratch. The lists' totals come first, to be zeroed at once.
  void carve(Carver& carver);

 private:
  void choose_classes();
  void size_list(LineClass lines);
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

SelectPlan::SelectPlan(const Selection& selection)
    : element_bytes(info(selection.source.dtype).bytes),
      lists_lines(selection.source.rows.offsets.data != nullptr ||
                  selection.source.rows.lengths.data != nullptr),
      is_small(lists_lines && is_small_call(selection)),
      has_teams(!is_small && suits_teams(selection, lists_lines)) {
  arguments.selection = selection;
  arguments.line_count = selection.line_count();
  arguments.lines_per_warp = static_cast<int>(std::clamp<int64_t>(
      arguments.line_count / kLeastSelectWarps, has_teams ? kSelectTeams : 1, kWarp));
  choose_classes();
  for (const LineClass lines : {kSmallBlockLines, kLargeBlockLines, kLongLines}) size_list(lines);
  lists_lines = lists_lines && selection.source.longest > arguments.class_starts[0];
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
    if (finish != Finish::large_blocks) by_small_block = by_large_block;
    if (finish == Finish::warps) by_warp = has_teams ? kTeamLine : by_large_block;
  }
  if (is_small) by_warp = by_small_block = by_large_block = kSmallSelectLine;
  std::ranges::copy(std::array{by_warp, by_small_block, by_large_block}, arguments.class_starts);
}

void SelectPlan::size_list(LineClass lines) {
  const Selection& selection = arguments.selection;
  const int64_t shortest = arguments.class_starts[lines] + 1;
  const int64_t longest =
      lines == kLongLines ? kLongestSelectedRow : arguments.class_starts[lines + 1];
  const int64_t known = selection.source.longest;
  if (shortest > std::min(known, longest) || (!lists_lines && known > longest)) return;

  LineList& list = arguments.lists[lines];
  const int64_t values = selection.source.rows.values * selection.features.value;
  const int64_t ticket_length = lines != kLongLines            ? longest
                                : finish == Finish::radix_sort ? radix_tile(element_bytes)
                                                               : kChunk;
  list.ticket_length = static_cast<uint32_t>(ticket_length);
  list.tickets_each = static_cast<uint32_t>(ceil_div(std::min(known, longest), ticket_length));
  list.capacity = std::min(selection.line_count(), values / shortest);
  list.most_tickets =
      std::min(list.capacity * list.tickets_each, values / ticket_length + list.capacity);
  if (list.most_tickets > kHighest<int32_t>)
    fail<ValueError>("the input is too large: it has ", values, " values");
}

bool SelectPlan::has_short_lines() const {
  return lists_lines || arguments.selection.source.longest <= arguments.class_starts[0];
}

bool SelectPlan::has_upper_levels() const {
  return ceil_div(arguments.selection.source.longest, int64_t{kChunk}) > arguments.longest_level;
}

void SelectPlan::carve(Carver& carver) {
  if (lists_lines) {
    auto* totals = carver.take<unsigned long long>(kLineClasses);
    for (LineList& list : arguments.lists) {
      list.totals = totals == nullptr ? nullptr : totals++;
      list.entries = carver.take<Listed>(list.capacity);
    }
  }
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
constexpr int kWarpsPerBlock = kBlockThreads / kWarp;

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
  const std::string bits =
      visit_width(plan.element_bytes, []<class Bits>(Bits) { return type_name<Bits>(); });
  const auto kernel = [&](const char* name, const auto&... more) {
    return message("serried::cuda::", name, '<', bits, ", ", std::boolalpha,
                   plan.arguments.selection.walked, more..., '>');
  };
  switch (stage) {
    case Stage::short_lines:
      return {"ops/select/cuda/by_warps.cuh", {kernel("select_short_lines", ", ", plan.has_teams)}};
    case Stage::descend:
      return {"ops/select/cuda/by_warps.cuh", {kernel("descend_by_warps")}};
    case Stage::levels:
      return {"ops/select/cuda/levels.cuh", {kernel("find_levels")}};
    case Stage::radix_sort:
      return {"ops/select/cuda/radix_sort.cuh",
              {kernel("count_digits"), "serried::cuda::sum_span_ends",
               "serried::cuda::find_digit_starts", kernel("scatter_digits")}};
    default:
      const bool sorts = stage == Stage::small_sort || stage == Stage::large_sort;
      return {"ops/select/cuda/by_blocks.cuh",
              {kernel(sorts ? "sort_by_blocks" : "select_by_blocks", ", ",
                      block_shape(plan, stage).threads)}};
  }
}

std::string program_key(const SelectPlan& plan, Stage stage) {
  return {'s', static_cast<char>(stage), static_cast<char>(plan.element_bytes),
          static_cast<char>(plan.arguments.selection.walked),
          static_cast<char>(stage == Stage::short_lines && plan.has_teams)};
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
  const auto blocks_of = [](int64_t work, int64_t per_warp) {
    return ceil_div(work, per_warp * kWarpsPerBlock);
  };
  const BlockShape shape = block_shape(plan, stage);
  const int64_t resident = stream.gpu().multiprocessors * (kResidentSortThreads / shape.threads);
  const auto looping = [&](int64_t blocks, int waves) {
    return std::min(blocks, resident * waves);
  };
  if (stage == Stage::short_lines) {
    return launch(
        stream, kernels[0],
        looping(blocks_of(arguments.line_count, arguments.lines_per_warp), kShortLineWaves),
        {&arguments}, shape);
  }

  const LineList& list = arguments.lists[lines];
  if (stage == Stage::levels) {
    const auto find_levels = [&](int level, int spacing) {
      launch(stream, kernels[0], blocks_of(list.most_tickets, spacing),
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
    launch(stream, kernels[0], looping(most, kDescendWaves), {&arguments}, shape);
  } else {
    launch(stream, kernels[0], looping(list.capacity, kBlockLineWaves), {&arguments, &lines},
           shape);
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
  if (plan.lists_lines) {
    check(driver().cuMemsetD8Async(address(plan.arguments.lists[0].totals), 0,
                                   kLineClasses * sizeof(uint64_t), stream.handle()),
          "selecting");
  }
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
