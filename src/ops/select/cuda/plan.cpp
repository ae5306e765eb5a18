#include "ops/select/cuda/plan.h"

#include <algorithm>

#include "base/message.h"
#include "ops/select/tuning.h"

namespace serried::cuda {
namespace {

bool suits_teams(const Selection& selection, bool lists_lines) {
  const int bytes = info(selection.source.dtype).bytes;
  if (bytes > 4 || selection.walked || selection.counts.most > kTeamMostK) return false;
  // The list of lines that are too long for a team would be too much scratch for narrower values.
  return selection.source.longest <= kTeamLine || (lists_lines && bytes == 4);
}

}  // namespace

SelectPlan::SelectPlan(const Selection& selection)
    : element_bytes(info(selection.source.dtype).bytes),
      lists_lines(selection.source.rows.offsets.data != nullptr ||
                  selection.source.rows.lengths.data != nullptr),
      has_teams(suits_teams(selection, lists_lines)) {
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
  for (int side = 0; side < std::min(element_bytes - 1, 2); ++side) {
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

}  // namespace serried::cuda
