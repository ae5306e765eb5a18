// Launches the kernels of scans and softmax.
#include <array>
#include <bit>

#include "ops/scan/cuda/arguments.h"
#include "ops/scan/cuda/uploaded.h"
#include "ops/scan/problem.h"
#include "ops/scan/tuning.h"
#include "rows/cuda/aligned_features.h"
#include "rows/tuning.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"

namespace serried::cuda {
namespace {

/// Each is compiled by itself, so that a call compiles only what it launches.
enum class Stage : unsigned char { prepare, tiles, long_rows };
constexpr int kStages = static_cast<int>(Stage::long_rows) + 1;

/// How the features are shared out.
struct PanelShape {
  bool by_columns;
  int width;
  DType stored;
  int moved;  ///< Features in one load or store.

  [[nodiscard]] int place_bytes() const { return width * info(stored).bytes; }
  [[nodiscard]] Tiling tiling() const {
    return by_columns ? column_tiling(place_bytes()) : scan_tiling(width);
  }
  [[nodiscard]] std::size_t storage_bytes() const {
    if (!by_columns) return std::size_t{kScanStorageElements} * info(stored).bytes;
    return std::size_t{kScanGroup + 1} * (panel_places(place_bytes()) / kScanGroup) * place_bytes();
  }
  [[nodiscard]] int resident_blocks() const {
    return by_columns ? column_blocks(place_bytes()) : scan_blocks(info(stored).bytes);
  }
};

PanelShape panel_shape(const ScanProblem& problem) {
  const Source& in = problem.layout.in.source;
  const Source& out = problem.layout.out.source;
  const DType work = problem.reducer.work;
  if (in.features <= kScanMostWidth) return {false, static_cast<int>(in.features), work, 1};
  // Halves stay as they are, so that a panel has twice the features.
  const DType stored = in.dtype == out.dtype && is_floating(in.dtype) ? in.dtype : work;
  const int width = static_cast<int>(std::bit_ceil<uint64_t>(
      std::min<int64_t>(in.features, kColumnPanelBytes / info(stored).bytes)));
  const int most = std::min(width, kVectorBytes / info(stored).bytes);
  return {true, width, stored, features_per_packet(out, features_per_packet(in, most))};
}

bool is_packed(const ScanProblem& problem) {
  return problem.layout.in.packed && problem.layout.out.packed;
}

int64_t tile_count(const ScanProblem& problem) {
  return panel_shape(problem).tiling().tile_count(problem.layout.in.source.rows);
}

bool may_have_unheld_rows(const ScanProblem& problem) {
  return problem.layout.in.source.longest >
         (panel_shape(problem).by_columns ? kChunk : kLongestHeldRow);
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
  const PanelShape shape = panel_shape(problem);
  return {'n',
          static_cast<char>(stage),
          static_cast<char>(problem.kind),
          static_cast<char>(problem.reducer.index),
          static_cast<char>(problem.reducer.work),
          static_cast<char>(problem.layout.in.source.dtype),
          static_cast<char>(problem.layout.out.source.dtype),
          static_cast<char>(shape.width),
          static_cast<char>(shape.by_columns ? shape.moved : 0),
          static_cast<char>(is_packed(problem))};
}

Program make_program(const ScanProblem& problem, Stage stage) {
  if (stage == Stage::prepare)
    return {"ops/scan/cuda/prepare.cuh", {"serried::cuda::prepare_scan"}};
  const PanelShape shape = panel_shape(problem);
  const std::string in = element_name(problem.layout.in.source.dtype);
  const std::string out = element_name(problem.layout.out.source.dtype);
  const bool is_scan = problem.kind == ScanProblem::Kind::scan;
  std::string rule = message(element_name(problem.reducer.work), ", ", std::boolalpha,
                             problem.kind == ScanProblem::Kind::log_softmax);
  if (is_scan)
    visit_scan_reducer(problem.reducer, [&](auto own) { rule = type_name<decltype(own)>(); });

  if (shape.by_columns) {
    const auto kernel = [&](const char* name) {
      return message("serried::cuda::", name, "<serried::cuda::ScanPanel<", in, ", ",
                     element_name(shape.stored), ", ", out, ", ", shape.width, ", ", shape.moved,
                     ", ", std::boolalpha, is_packed(problem), ">, ", rule, '>');
    };
    if (is_scan) return {"ops/scan/cuda/scan_columns.cuh", {kernel("scan_columns")}};
    return {"ops/scan/cuda/softmax_columns.cuh",
            {kernel(stage == Stage::tiles ? "softmax_columns" : "softmax_long_columns")}};
  }
  const auto kernel = [&](const char* name) {
    return message("serried::cuda::", name, '<', in, ", ", rule, ", ", is_scan ? out + ", " : "",
                   shape.width, ", ", std::boolalpha, is_packed(problem), '>');
  };
  if (is_scan) return {"ops/scan/cuda/scan.cuh", {kernel("scan_tiles")}};
  return {"ops/scan/cuda/softmax.cuh",
          {kernel(stage == Stage::tiles ? "softmax_tiles" : "softmax_long_rows")}};
}

}  // namespace

std::vector<Program> scan_programs(const ScanProblem& problem) {
  std::vector<Program> programs;
  for_each_stage(problem, [&](Stage stage) { programs.push_back(make_program(problem, stage)); });
  return programs;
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
  const PanelShape panel = panel_shape(problem);
  arguments.mode = problem.mode;
  arguments.waits_ahead = !stream.gpu().acts_small;
  arguments.tiling = panel.tiling();
  arguments.tiles = tile_count(problem);
  const int64_t panels = ceil_div(layout.features, int64_t{panel.width});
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
    arguments.most_deferred = panel.by_columns
                                  ? panels * arguments.slots
                                  : arguments.tiles + layout.rows.rows.values / kLongestHeldRow;
    arguments.deferred = carver.take<Deferred>(arguments.most_deferred);
  });

  const auto run = [&](Stage stage, int64_t blocks, BlockShape shape) {
    if (const Kernels* own = kernels[static_cast<int>(stage)])
      launch(stream, own->front(), blocks, {&arguments}, shape);
  };
  const int64_t threads = std::max((arguments.tiles + 1) * kCutTeam, arguments.word_count / 8);
  run(Stage::prepare, ceil_div(threads, int64_t{kBlockThreads}), {});
  const BlockShape shape{kBlockThreads, panel.storage_bytes()};
  run(Stage::tiles, arguments.tiles * panels, shape);
  const int64_t resident = int64_t{panel.resident_blocks()} * stream.gpu().multiprocessors;
  const int waves = may_have_unheld_rows(problem) ? kSoftmaxWaves : 1;
  run(Stage::long_rows, std::min(waves * resident, arguments.most_deferred), shape);
  uploaded.keep();
}

}  // namespace serried::cuda
