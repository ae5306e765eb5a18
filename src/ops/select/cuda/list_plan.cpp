#include "ops/select/cuda/list_plan.h"

#include <algorithm>

#include "base/message.h"
#include "runtime/cuda/launch.h"

namespace serried::cuda {

ListPlan::ListPlan(const Selection& selection)
    : element_bytes(info(selection.source.dtype).bytes),
      lists_lines(selection.source.rows.offsets.data != nullptr ||
                  selection.source.rows.lengths.data != nullptr) {
  arguments.selection = selection;
  arguments.line_count = selection.line_count();
  arguments.lines_per_warp =
      static_cast<int>(std::clamp<int64_t>(arguments.line_count / kLeastSelectWarps, 1, kWarp));
}

void ListPlan::divide(const std::array<uint32_t, kLineClasses>& starts, int long_ticket_length) {
  std::ranges::copy(starts, arguments.class_starts);
  for (const LineClass lines : {kSmallBlockLines, kLargeBlockLines, kLongLines})
    size_list(lines, long_ticket_length);
  lists_lines = lists_lines && arguments.selection.source.longest > starts[0];
}

void ListPlan::size_list(LineClass lines, int long_ticket_length) {
  const Selection& selection = arguments.selection;
  const int64_t shortest = arguments.class_starts[lines] + 1;
  const int64_t longest =
      lines == kLongLines ? kLongestSelectedRow : arguments.class_starts[lines + 1];
  const int64_t known = selection.source.longest;
  if (shortest > std::min(known, longest) || (!lists_lines && known > longest)) return;

  LineList& list = arguments.lists[lines];
  const int64_t values = selection.source.rows.values * selection.features.value;
  const int64_t ticket_length = lines == kLongLines ? long_ticket_length : longest;
  list.ticket_length = static_cast<uint32_t>(ticket_length);
  list.tickets_each = static_cast<uint32_t>(ceil_div(std::min(known, longest), ticket_length));
  list.capacity = std::min(selection.line_count(), values / shortest);
  list.most_tickets =
      std::min(list.capacity * list.tickets_each, values / ticket_length + list.capacity);
  if (list.most_tickets > kHighest<int32_t>)
    fail<ValueError>("the input is too large: it has ", values, " values");
}

bool ListPlan::has_short_lines() const {
  return lists_lines || arguments.selection.source.longest <= arguments.class_starts[0];
}

void ListPlan::carve_lists(Carver& carver) {
  if (!lists_lines) return;
  auto* totals = carver.take<unsigned long long>(kLineClasses);
  for (LineList& list : arguments.lists) {
    list.totals = totals == nullptr ? nullptr : totals++;
    list.entries = carver.take<Listed>(list.capacity);
  }
}

void ListPlan::clear_lists(const Stream& stream) const {
  if (!lists_lines) return;
  check(driver().cuMemsetD8Async(address(arguments.lists[0].totals), 0,
                                 kLineClasses * sizeof(uint64_t), stream.handle()),
        "selecting");
}

int64_t ListPlan::blocks_for_short_lines(const Stream& stream) const {
  return std::min(
      ceil_div<int64_t>(arguments.line_count, arguments.lines_per_warp * kWarpsPerBlock),
      resident_blocks(stream, kBlockThreads) * kShortLineWaves);
}

int64_t ListPlan::blocks_for(LineClass lines, const Stream& stream, int threads, int waves) const {
  return std::min(arguments.lists[lines].capacity, resident_blocks(stream, threads) * waves);
}

std::string ListPlan::kernel(const char* name, const std::string& more) const {
  const std::string bits =
      visit_width(element_bytes, []<class Bits>(Bits) { return type_name<Bits>(); });
  return message("serried::cuda::", name, '<', bits, ", ", std::boolalpha,
                 arguments.selection.walked, more.empty() ? "" : ", ", more, '>');
}

}  // namespace serried::cuda
