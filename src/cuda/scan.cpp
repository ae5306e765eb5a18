#include "cuda/scan.h"

#include <bit>

#include "cuda/device_table.h"
#include "cuda/kernels/scan_arguments.h"
#include "cuda/launch.h"
#include "cuda/scratch.h"

namespace serried::cuda {
namespace {

enum ScanKernel : unsigned char { kPrepare, kTiles, kLongRows };

int panel_width(const ScanProblem& problem) {
  return static_cast<int>(
      std::bit_ceil<uint64_t>(std::min<int64_t>(problem.layout.features, kScanMostWidth)));
}

std::string program_key(const ScanProblem& problem) {
  return {'n',
          static_cast<char>(problem.kind),
          static_cast<char>(problem.reducer.index),
          static_cast<char>(problem.reducer.work),
          static_cast<char>(problem.layout.in.source.dtype),
          static_cast<char>(problem.layout.out.source.dtype),
          static_cast<char>(panel_width(problem))};
}

}  // namespace

Program scan_program(const ScanProblem& problem) {
  const std::string in = element_name(problem.layout.in.source.dtype);
  if (problem.kind == ScanProblem::Kind::scan) {
    std::string reducer;
    visit_scan_reducer(problem.reducer, [&](auto own) { reducer = type_name<decltype(own)>(); });
    return {
        "cuda/kernels/scan.cuh",
        {"serried::cuda::prepare_scan",
         message("serried::cuda::scan_tiles<", in, ", ", reducer, ", ",
                 element_name(problem.layout.out.source.dtype), ", ", panel_width(problem), '>')}};
  }
  const std::string arguments =
      message('<', in, ", ", element_name(problem.reducer.work), ", ", std::boolalpha,
              problem.kind == ScanProblem::Kind::log_softmax, ", ", panel_width(problem), '>');
  return {"cuda/kernels/softmax.cuh",
          {"serried::cuda::prepare_scan", "serried::cuda::softmax_tiles" + arguments,
           "serried::cuda::softmax_long_rows" + arguments}};
}

void scan(const ScanProblem& problem, const Context& context) {
  const Stream stream(context);
  const auto& kernels =
      load_kernels(stream, program_key(problem), [&] { return scan_program(problem); });
  const DeviceTable in_table(stream, problem.in_table);
  const DeviceTable out_table(stream, problem.out_table);

  ScanArguments arguments{};
  ScanLayout& layout = arguments.layout = problem.layout;
  layout.in.source = in_table.relocate(layout.in.source);
  layout.out.source = out_table.relocate(layout.out.source);
  layout.rows.rows = layout.in.source.rows;
  const int width = panel_width(problem);
  arguments.manner = problem.manner;
  arguments.tiling = scan_tiling(width);
  arguments.tiles = arguments.tiling.tile_count(layout.rows.rows);
  const int64_t panels = ceil_div(layout.features, int64_t{width});
  arguments.panels = static_cast<uint32_t>(panels);

  const int64_t step = std::abs(layout.in.from_place(layout.rows, 0, 0).step);
  if (layout.in.packed && panels == 1 && step == layout.features * layout.in.bytes)
    arguments.places_per_line = static_cast<int>(kLineBytes / step);

  const bool is_scan = problem.kind == ScanProblem::Kind::scan;
  const int64_t longest = layout.in.source.longest;
  const std::size_t work_bytes = info(problem.reducer.work).bytes;
  const Scratch scratch(stream, [&](Carver& carver) {
    if (arguments.tiles > 1) arguments.cuts = carver.take<Cut>(arguments.tiles + 1);
    if (longest <= kChunk) return;
    arguments.counters = carver.take<ScanCounters>(1);
    arguments.slots = slot_count(layout.rows.rows);
    arguments.word_count = arguments.slots * layout.features * (is_scan ? 1 : 2) * work_bytes / 4;
    arguments.words = carver.take<uint64_t>(arguments.word_count);
    if (is_scan || longest <= longest_held_row(width)) return;
    arguments.most_deferred =
        (arguments.tiles + layout.rows.rows.values / longest_held_row(width)) * panels;
    arguments.deferred = carver.take<Deferred>(arguments.most_deferred);
  });

  if (arguments.tiles > 1 || longest > kChunk) {
    const int64_t threads = std::max((arguments.tiles + 1) * kCutTeam, arguments.word_count / 8);
    launch(stream, kernels[kPrepare], ceil_div(threads, int64_t{kBlockThreads}), {&arguments});
  }
  const BlockShape shape{kBlockThreads, kScanRoomElements * work_bytes};
  launch(stream, kernels[kTiles], arguments.tiles * panels, {&arguments}, shape);
  if (arguments.deferred != nullptr) {
    const int64_t blocks = int64_t{kSoftmaxWaves} * scan_blocks(static_cast<int>(work_bytes)) *
                           stream.gpu().multiprocessors;
    launch(stream, kernels[kLongRows], std::min(blocks, arguments.most_deferred), {&arguments},
           shape);
  }
  in_table.keep();
  out_table.keep();
}

}  // namespace serried::cuda
