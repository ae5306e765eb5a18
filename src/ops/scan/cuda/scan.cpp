// Launches the kernels of scans and softmax.
#include <array>
#include <bit>

#include "ops/scan/cuda/arguments.h"
#include "ops/scan/problem.h"
#include "ops/scan/tuning.h"
#include "rows/cuda/device_table.h"
#include "rows/cuda/small_call.h"
#include "rows/tuning.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"

namespace serried::cuda {
namespace {

/// Each is compiled by itself, so that a call compiles only what it launches.
enum class Stage : unsigned char { small, prepare, tiles, long_rows };
constexpr int kStages = static_cast<int>(Stage::long_rows) + 1;

int panel_width(const ScanProblem& problem) {
  return static_cast<int>(
      std::bit_ceil<uint64_t>(std::min<int64_t>(problem.layout.features, kScanMostWidth)));
}

bool is_packed(const ScanProblem& problem) {
  return problem.layout.in.packed && problem.layout.out.packed;
}

int64_t tile_count(const ScanProblem& problem) {
  return scan_tiling(panel_width(problem)).tile_count(problem.layout.in.source.rows);
}

bool may_have_unheld_rows(const ScanProblem& problem) {
  return problem.layout.in.source.longest > longest_held_row(panel_width(problem));
}

bool has_stage(const ScanProblem& problem, Stage stage) {
  const bool has_chunks = problem.layout.in.source.longest > kChunk;
  if (stage == Stage::prepare) return has_chunks || tile_count(problem) > 1;
  if (stage == Stage::tiles) return true;
  return problem.kind != ScanProblem::Kind::scan &&
         (may_have_unheld_rows(problem) || (has_chunks && tile_count(problem) > 1));
}

template <class Visit>
void for_each_stage(const ScanProblem& problem, Visit visit) {
  for (const Stage stage : {Stage::prepare, Stage::tiles, Stage::long_rows}) {
    if (has_stage(problem, stage)) visit(stage);
  }
}

std::string program_key(const ScanProblem& problem, Stage stage) {
  if (stage == Stage::prepare) return "n";
  return {'n',
          static_cast<char>(stage),
          static_cast<char>(problem.kind),
          static_cast<char>(problem.reducer.index),
          static_cast<char>(problem.reducer.work),
          static_cast<char>(problem.layout.in.source.dtype),
          static_cast<char>(problem.layout.out.source.dtype),
          static_cast<char>(panel_width(problem)),
          static_cast<char>(stage != Stage::small && is_packed(problem))};
}

Program make_program(const ScanProblem& problem, Stage stage) {
  if (stage == Stage::prepare)
    return {"ops/scan/cuda/prepare.cuh", {"serried::cuda::prepare_scan"}};
  const auto kernel = [&](const char* name, const auto& second, const auto& third) {
    return message("serried::cuda::", name, '<', element_name(problem.layout.in.source.dtype), ", ",
                   second, ", ", std::boolalpha, third, ", ", panel_width(problem), ", ",
                   is_packed(problem), '>');
  };
  const std::string out = element_name(problem.layout.out.source.dtype);
  const auto small = [&](const auto&... rule) {
    return Program{
        "ops/scan/cuda/small.cuh",
        {message("serried::cuda::scan_small<", element_name(problem.layout.in.source.dtype),
                 ", serried::cuda::", std::boolalpha, rule..., ", ", out, '>')}};
  };
  if (problem.kind == ScanProblem::Kind::scan) {
    std::string reducer;
    visit_scan_reducer(problem.reducer, [&](auto own) { reducer = type_name<decltype(own)>(); });
    if (stage == Stage::small) return small("SmallScan<", reducer, '>');
    return {"ops/scan/cuda/scan.cuh", {kernel("scan_tiles", reducer, out)}};
  }
  const std::string real = element_name(problem.reducer.work);
  const bool is_log = problem.kind == ScanProblem::Kind::log_softmax;
  if (stage == Stage::small) return small("SmallSoftmax<", real, ", ", is_log, '>');
  return {"ops/scan/cuda/softmax.cuh",
          {kernel(stage == Stage::tiles ? "softmax_tiles" : "softmax_long_rows", real, is_log)}};
}

/// The problem's layout, with its tables on the GPU.
struct UploadedLayout {
  DeviceTable in_table;
  DeviceTable out_table;
  ScanLayout layout;

  UploadedLayout(const Stream& stream, const ScanProblem& problem)
      : in_table(stream, problem.in_table),
        out_table(stream, problem.out_table),
        layout(problem.layout) {
    layout.in.source = in_table.relocate(layout.in.source);
    layout.out.source = out_table.relocate(layout.out.source);
    layout.rows.rows = layout.in.source.rows;
  }

  void keep() const {
    in_table.keep();
    out_table.keep();
  }
};

}  // namespace

std::vector<Program> scan_programs(const ScanProblem& problem) {
  std::vector<Program> programs;
  for_each_stage(problem, [&](Stage stage) { programs.push_back(make_program(problem, stage)); });
  return programs;
}

bool scan_if_small(const ScanProblem& problem, bool fills_outside, const Context& context) {
  const Source& in = problem.layout.in.source;
  const auto is_straight = [](const Source& source) {
    return source.row_walks == nullptr && source.walk.axes.count == 1;
  };
  if (in.features != 1 || in.longest > kScanGroup * kChunk || !is_straight(in) ||
      !is_straight(problem.layout.out.source))
    return false;
  const Stream stream(context);
  const auto lanes = static_cast<int>(std::clamp<uint64_t>(
      std::bit_ceil<uint64_t>(ceil_div<int64_t>(in.longest, kSmallScanLaneValues)), 1, kWarp));
  const auto small =
      plan_small_call(stream.gpu(), in, kWarp / lanes, kBlockThreads, kSmallScanValues);
  if (!small) return false;
  const Kernels& kernels = load_kernels(stream, program_key(problem, Stage::small),
                                        [&] { return make_program(problem, Stage::small); });
  const UploadedLayout uploaded(stream, problem);
  const std::size_t bytes = small->threads * (kScanGroup + 1) * info(problem.reducer.work).bytes;
  launch(stream, kernels[0], small->blocks,
         {&uploaded.layout, &problem.mode, &small->team_shift, &lanes, &fills_outside},
         {small->threads, bytes});
  uploaded.keep();
  return true;
}

void scan(const ScanProblem& problem, const Context& context) {
  const Stream stream(context);
  SideBySideLoader loader(stream);
  std::array<const Kernels*, kStages> kernels{};
  for_each_stage(problem, [&](Stage stage) {
    kernels[static_cast<int>(stage)] =
        &loader.add(program_key(problem, stage), [&] { return make_program(problem, stage); });
  });
  loader.finish();
  const UploadedLayout uploaded(stream, problem);

  ScanArguments arguments{};
  const ScanLayout& layout = arguments.layout = uploaded.layout;
  const int width = panel_width(problem);
  arguments.mode = problem.mode;
  arguments.waits_ahead = !stream.gpu().acts_small;
  arguments.tiling = scan_tiling(width);
  arguments.tiles = tile_count(problem);
  const int64_t panels = ceil_div(layout.features, int64_t{width});
  arguments.panels = static_cast<uint32_t>(panels);

  const int64_t step = std::abs(layout.in.from_place(layout.rows, 0, 0).step);
  if (layout.in.packed && panels == 1 && step == layout.features * layout.in.bytes)
    arguments.places_per_cache_line = static_cast<int>(kCacheLineBytes / step);

  const bool is_scan = problem.kind == ScanProblem::Kind::scan;
  const std::size_t work_bytes = info(problem.reducer.work).bytes;
  const Scratch scratch(stream, [&](Carver& carver) {
    if (arguments.tiles > 1) arguments.cuts = carver.take<Cut>(arguments.tiles + 1);
    if (layout.in.source.longest <= kChunk) return;
    arguments.counters = carver.take<ScanCounters>(1);
    arguments.slots = slot_count(layout.rows.rows);
    arguments.word_count = arguments.slots * layout.features * (is_scan ? 1 : 2) * work_bytes / 4;
    arguments.words = carver.take<uint64_t>(arguments.word_count);
    if (!has_stage(problem, Stage::long_rows)) return;
    arguments.most_deferred =
        (arguments.tiles + layout.rows.rows.values / longest_held_row(width)) * panels;
    arguments.deferred = carver.take<Deferred>(arguments.most_deferred);
  });

  const auto run = [&](Stage stage, int64_t blocks, BlockShape shape) {
    if (const Kernels* own = kernels[static_cast<int>(stage)])
      launch(stream, own->front(), blocks, {&arguments}, shape);
  };
  const int64_t threads = std::max((arguments.tiles + 1) * kCutTeam, arguments.word_count / 8);
  run(Stage::prepare, ceil_div(threads, int64_t{kBlockThreads}), {});
  const BlockShape shape{kBlockThreads, kScanStorageElements * work_bytes};
  run(Stage::tiles, arguments.tiles * panels, shape);
  const int64_t resident =
      int64_t{scan_blocks(static_cast<int>(work_bytes))} * stream.gpu().multiprocessors;
  const int waves = may_have_unheld_rows(problem) ? kSoftmaxWaves : 1;
  run(Stage::long_rows, std::min(waves * resident, arguments.most_deferred), shape);
  uploaded.keep();
}

}  // namespace serried::cuda
