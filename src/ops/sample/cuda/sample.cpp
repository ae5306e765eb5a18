// Plans and launches the kernels of sample, from what the host knows.
//
// A thread takes a row of up to 32, and goes down from one value to the next. A warp takes up to
// 1024 and a block up to 8192: they add weights into bins between the least and the greatest key
// left, until few items remain, and compare those in pairs.
//
// A longer row has a block for each tile of 8192, and then one that does the same among the row's
// *candidates*. The first pass only summarizes the tiles. For a small top_k it leaves the maximum
// of every 32 values, of which the k-th largest bounds the candidates. Otherwise it counts values
// by their gap to the tile's peak, which gives a *window* of values around the cutoff. A second
// pass adds up each chunk's exact masses and lists the values in the window, and the draw reads one
// chunk again. If those masses show that the window has missed, or it holds more than an eighth of
// the row, one block takes the whole row.
#include "ops/sample/sample.h"

#include "base/message.h"
#include "ops/sample/cuda/arguments.h"
#include "ops/select/cuda/list_plan.h"
#include "rows/cuda/device_table.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"

namespace serried::cuda {
namespace {

/// False if numbers among the options show that maxima bound every long row.
bool needs_second_pass(const sampling::Requests& requests, int64_t shortest) {
  const sampling::RowElements& temperature = requests.options[sampling::kTemperature];
  const sampling::RowElements& top_k = requests.options[sampling::kTopK];
  const bool is_greedy = temperature.data == nullptr && temperature.shared_bits == 0;
  const int64_t known_k = top_k.data == nullptr ? static_cast<int64_t>(top_k.shared_bits) : 0;
  return !is_bounded_by_maxima(is_greedy ? 1 : known_k, shortest);
}

template <class Real>
void launch_kernels(const Stream& stream, const sampling::Requests& requests,
                    const Selection& lines) {
  const Source& source = requests.source;
  ListPlan plan(lines);
  plan.divide({kChunk, kChunk, kSampleTile}, kSampleTile);
  const LineList& long_rows = plan.arguments.lists[kLongLines];
  const bool weighs =
      plan.has(kLongLines) &&
      needs_second_pass(requests, plan.lists_lines ? kSampleTile + 1 : source.longest);

  // Each kernel is compiled by itself, so that a call compiles only what it launches.
  SideBySideLoader loader(stream);
  const auto load = [&](bool is_needed, const char* file, const char* name) -> const Kernels* {
    if (!is_needed) return nullptr;
    const std::string key{static_cast<char>(source.dtype), static_cast<char>(lines.walked)};
    return &loader.add(name + key, [&] {
      return Program{message("ops/sample/cuda/", file),
                     {message("serried::cuda::", name, '<', element_name(source.dtype), ", ",
                              std::boolalpha, lines.walked, '>')}};
    });
  };
  const Kernels* by_warps = load(plan.has_short_lines(), "whole_rows.cuh", "sample_short_rows");
  const Kernels* by_blocks = load(plan.has(kLargeBlockLines), "whole_rows.cuh", "sample_by_blocks");
  const Kernels* summarize = load(plan.has(kLongLines), "tiles.cuh", "summarize_tiles");
  const Kernels* weigh = load(weighs, "tiles.cuh", "weigh_tiles");
  const Kernels* finish = load(plan.has(kLongLines), "long_rows.cuh", "sample_long_rows");
  loader.finish();

  SampleScratch<Real> arrays{};
  const Scratch scratch(stream, [&](Carver& carver) {
    plan.carve_lists(carver);
    const int64_t tiles = long_rows.most_tickets;
    if (tiles == 0) return;
    arrays = {carver.take<LongRowState<Real>>(long_rows.capacity), carver.take<Real>(tiles),
              carver.take<TileSummary<Real>>(tiles), carver.take<ChunkMasses>(tiles * kTileChunks),
              carver.take<Candidate<Real>>(tiles * kTileCandidates)};
  });
  plan.clear_lists(stream);

  const Rows& rows = source.rows;
  const bool is_mostly_tiny = rows.values <= rows.count * kWarp;
  const SampleArguments arguments{requests, plan.arguments.lists[kLargeBlockLines], long_rows,
                                  is_mostly_tiny ? kWarp : plan.arguments.lines_per_warp};
  const auto blocks_for = [&](LineClass rows_class) {
    return plan.blocks_for(rows_class, stream, kBlockThreads, kBlockLineWaves);
  };
  if (by_warps != nullptr) {
    launch(stream, by_warps->front(),
           ceil_div<int64_t>(rows.count, arguments.rows_per_warp * kWarpsPerBlock), {&arguments},
           {kBlockThreads, kWarpsPerBlock * sizeof(ShortRowStorage<Real>)});
  }
  if (by_blocks != nullptr)
    launch(stream, by_blocks->front(), blocks_for(kLargeBlockLines), {&arguments});
  for (const bool is_weighed : {false, true}) {
    const Kernels* pass = is_weighed ? weigh : summarize;
    if (pass == nullptr) break;
    launch(stream, pass->front(), long_rows.most_tickets, {&arguments, &arrays});
    launch(stream, finish->front(), blocks_for(kLongLines), {&arguments, &arrays, &is_weighed});
  }
}

}  // namespace

void sample(sampling::Requests requests, const Selection& lines, const Table* table,
            const Context& context) {
  const Stream stream(context);
  const DeviceTable on_device(stream, table);
  requests.source = on_device.relocate(requests.source);
  (requests.source.dtype == DType::float64 ? launch_kernels<double>
                                           : launch_kernels<float>)(stream, requests, lines);
  on_device.keep();
}

}  // namespace serried::cuda
