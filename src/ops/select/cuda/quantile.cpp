// Plans and launches the kernels of quantiles, from what the host knows.
//
// For 32-bit keys, a thread's sorting network takes a line of up to 16, and a warp bisects one of
// up to 1024. A block takes up to 32,768, or in a large call 262,144, and past 16,384 a sample
// gives it the first range. Blocks share a longer line, with a launch for each pass. The host
// launches as many as the worst values need, and most take two.
#include <algorithm>

#include "ops/select/cuda/list_plan.h"
#include "ops/select/problem.h"
#include "rows/cuda/device_table.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"

namespace serried::cuda {
namespace {

/// Stands for the lines of the first kernel, which are in no list.
constexpr LineClass kShortLines = kLineClasses;

constexpr int threads_for(LineClass lines) {
  return lines == kSmallBlockLines ? kSmallBlockThreads : kLargeBlockThreads;
}

Program make_program(const ListPlan& plan, LineClass lines) {
  if (lines == kShortLines)
    return {"ops/select/cuda/quantile_by_warps.cuh", {plan.kernel("quantiles_of_short_lines")}};
  const char* header = "ops/select/cuda/quantile_by_blocks.cuh";
  if (lines == kLongLines)
    return {header, {plan.kernel("begin_long_quantiles"), plan.kernel("pass_long_quantiles")}};
  return {header, {plan.kernel("quantiles_by_blocks", std::to_string(threads_for(lines)))}};
}

/// The host launches as many passes as the worst line could need: one if the guess misses, one for
/// each digit, and one to gather. Quantiles take turns, so that they can share the scratch.
void launch_long_lines(const Stream& stream, const ListPlan& plan, const Kernels& kernels,
                       const QuantileArguments& arguments) {
  const int passes = ceil_div(8 * plan.element_bytes, kSelectDigitBits) + 2;
  const int64_t spans = std::min(plan.arguments.lists[kLongLines].most_tickets,
                                 resident_blocks(stream, kLargeBlockThreads));
  for (int64_t which = 0; which < arguments.rule.count; ++which) {
    launch(stream, kernels[0], plan.blocks_for(kLongLines, stream, kLargeBlockThreads, 1),
           {&arguments, &which}, {kLargeBlockThreads});
    for (int pass = 0; pass < passes; ++pass)
      launch(stream, kernels[1], spans, {&arguments, &which}, {kLargeBlockThreads});
  }
}

}  // namespace

void quantile(Selection selection, const Table* table, const QuantileRule& rule,
              const Context& context) {
  const Stream stream(context);
  const DeviceTable device_table(stream, table);
  selection.source = device_table.relocate(selection.source);
  ListPlan plan(selection);
  const int64_t values = selection.source.rows.values * selection.source.features;
  plan.divide({static_cast<uint32_t>(held_keys(plan.element_bytes)), kSmallQuantileLine,
               large_quantile_line(values)},
              kQuantileTicket);

  SideBySideLoader loader(stream);
  std::array<const Kernels*, kLineClasses + 1> kernels{};
  for (const LineClass lines : {kShortLines, kSmallBlockLines, kLargeBlockLines, kLongLines}) {
    if (lines == kShortLines ? !plan.has_short_lines() : !plan.has(lines)) continue;
    kernels[lines] =
        &loader.add({'q', static_cast<char>(lines), static_cast<char>(plan.element_bytes),
                     static_cast<char>(selection.walked)},
                    [&] { return make_program(plan, lines); });
  }
  loader.finish();

  void* searches = nullptr;
  const Scratch scratch(stream, [&](Carver& carver) {
    plan.carve_lists(carver);
    if (!plan.has(kLongLines)) return;
    searches = visit_width(plan.element_bytes, [&]<class Bits>(Bits) -> void* {
      return carver.take<Search<KeyOf<Bits>>>(plan.arguments.lists[kLongLines].capacity);
    });
  });
  plan.clear_lists(stream);
  const QuantileArguments arguments{plan.arguments, rule, searches};
  if (plan.has_short_lines())
    launch(stream, kernels[kShortLines]->front(), plan.blocks_for_short_lines(stream),
           {&arguments});
  for (const LineClass lines : {kSmallBlockLines, kLargeBlockLines}) {
    if (!plan.has(lines)) continue;
    launch(stream, kernels[lines]->front(),
           plan.blocks_for(lines, stream, threads_for(lines), kQuantileWaves), {&arguments, &lines},
           {threads_for(lines)});
  }
  if (plan.has(kLongLines)) launch_long_lines(stream, plan, *kernels[kLongLines], arguments);
  device_table.keep();
}

}  // namespace serried::cuda
