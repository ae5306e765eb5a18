// Launches the kernels of scans and softmax.
//
// Rows with one or two features go as pieces (pieces.cuh), and those with more by columns
// (columns.cuh). So do a product of floats and a sum with a decay for each place, whatever their
// features, as their state is larger than a value. A sum with a decay finds what enters each
// segment before it writes any result.
//
// As pieces, softmax holds rows of up to 32 chunks on the chip, in neighbouring blocks that wait
// for each other. Longer rows, and in columns all past one chunk, are read again by a second
// kernel.
#include <array>
#include <bit>

#include "ops/scan/cuda/arguments.h"
#include "ops/scan/cuda/launching.h"
#include "ops/scan/problem.h"
#include "ops/scan/softmax.h"
#include "ops/scan/tuning.h"
#include "ops/scan/unbounded_sum.h"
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
    return panel_bytes(place_bytes());
  }
  [[nodiscard]] int resident_blocks() const {
    return by_columns ? column_blocks(place_bytes()) : scan_blocks(info(stored).bytes);
  }
};

PanelShape panel_shape(const ScanProblem& problem) {
  const Source& in = problem.layout.in.source;
  const Source& out = problem.layout.out.source;
  const DType work = problem.reducer.work;
  const bool is_wide = has_wide_state(problem);
  if (!is_wide &&
      in.features <= (problem.kind == ScanProblem::Kind::decayed_sum ? 1 : kScanMostWidth))
    return {false, static_cast<int>(in.features), work, 1};
  // Halves stay as they are, so that a panel has twice the features.
  const DType stored =
      in.dtype == out.dtype && is_floating(in.dtype) && !problem.decays ? in.dtype : work;
  const int most_bytes = is_wide ? kNarrowColumnPanelBytes : kColumnPanelBytes;
  const int width = static_cast<int>(
      std::bit_ceil<uint64_t>(std::min<int64_t>(in.features, most_bytes / info(stored).bytes)));
  const int most = std::min(width, kVectorBytes / info(stored).bytes);
  return {true, width, stored, features_per_packet(out, features_per_packet(in, most))};
}

bool is_packed(const ScanProblem& problem) {
  return problem.layout.in.packed && problem.layout.out.packed;
}

bool may_overflow(const ScanProblem& problem) {
  bool may = false;
  if (problem.kind != ScanProblem::Kind::scan) return may;
  visit_scan_reducer(problem.reducer, [&]<class Reducer>(Reducer) {
    may = visit_arithmetic(problem.layout.in.source.dtype,
                           []<class In>(In) { return kMayOverflow<Reducer, In>; });
  });
  return may;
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
  return problem.is_softmax() &&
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
  std::string key{'n', static_cast<char>(stage), static_cast<char>(shape.width),
                  static_cast<char>(shape.by_columns ? shape.moved : 0),
                  static_cast<char>(is_packed(problem))};
  if (problem.decays)
    key += {static_cast<char>(problem.decays->source.dtype),
            static_cast<char>(problem.decays->packed)};
  return key + rule_key(problem);
}

Program make_column_program(const ScanProblem& problem, Stage stage, const PanelShape& shape) {
  const auto panel_of = [&](DType in, DType out, int moved, bool packed, int earlier) {
    return message("serried::cuda::ScanPanel<", element_name(in), ", ", element_name(shape.stored),
                   ", ", element_name(out), ", ", shape.width, ", ", moved, ", ", std::boolalpha,
                   packed, ", ", earlier, '>');
  };
  const std::string rule = rule_name(problem);
  const auto kernel = [&](const char* name, const std::string& more = "") {
    return message("serried::cuda::", name, '<',
                   panel_of(problem.layout.in.source.dtype, problem.layout.out.source.dtype,
                            shape.moved, is_packed(problem), 0),
                   ", ", rule, more, '>');
  };
  if (problem.kind == ScanProblem::Kind::scan)
    return {"ops/scan/cuda/scan_columns.cuh", {kernel("scan_columns")}};
  if (problem.is_softmax()) {
    return {"ops/scan/cuda/softmax_columns.cuh",
            {kernel(stage == Stage::tiles ? "softmax_columns" : "softmax_long_columns")}};
  }
  const std::string decays =
      problem.decays
          ? message(", serried::RowMemory, ", panel_of(problem.decays->source.dtype, shape.stored,
                                                       1, problem.decays->packed, 1))
          : message(", ", rule, ", void");
  return {"ops/scan/cuda/decay_columns.cuh", {kernel("decay_columns", decays)}};
}

Program make_program(const ScanProblem& problem, Stage stage) {
  if (stage == Stage::prepare)
    return {"ops/scan/cuda/prepare.cuh", {"serried::cuda::prepare_scan"}};
  const PanelShape shape = panel_shape(problem);
  if (shape.by_columns) return make_column_program(problem, stage, shape);
  const auto kernel = [&](const char* name) {
    return message("serried::cuda::", name, '<', element_name(problem.layout.in.source.dtype), ", ",
                   rule_name(problem), ", ", element_name(problem.layout.out.source.dtype), ", ",
                   shape.width, ", ", std::boolalpha, is_packed(problem), '>');
  };
  if (problem.kind == ScanProblem::Kind::scan)
    return {"ops/scan/cuda/scan.cuh", {kernel("scan_tiles")}};
  if (!problem.is_softmax()) return {"ops/scan/cuda/decay.cuh", {kernel("decay_tiles")}};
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

  const Scratch scratch(stream, [&](Carver& carver) {
    if (arguments.tiles > 1) arguments.cuts = carver.take<Cut>(arguments.tiles + 1);
    if (layout.in.source.longest <= kChunk) return;
    arguments.counters = carver.take<ScanCounters>(1);
    arguments.slots = slot_count(layout.rows.rows);
    arguments.word_count = arguments.slots * layout.features * total_bytes(problem) / 4;
    if (may_overflow(problem)) arguments.word_count *= kUnboundedWordsFactor;
    arguments.words = carver.take<uint64_t>(arguments.word_count);
    if (!has_stage(problem, Stage::long_rows)) return;
    arguments.most_deferred = panel.by_columns
                                  ? panels * arguments.slots
                                  : arguments.tiles + layout.rows.rows.values / kLongestHeldRow;
    arguments.deferred = carver.take<Deferred>(arguments.most_deferred);
  });

  const auto run = [&](Stage stage, int64_t blocks, BlockShape shape, const void* decay = nullptr) {
    if (const Kernels* own = kernels[static_cast<int>(stage)])
      launch(stream, own->front(), blocks, {&arguments, decay}, shape);
  };
  const int64_t threads = std::max((arguments.tiles + 1) * kCutTeam, arguments.word_count / 8);
  run(Stage::prepare, ceil_div(threads, int64_t{kBlockThreads}), {});
  const BlockShape shape{kBlockThreads, panel.storage_bytes() * (problem.decays ? 2 : 1)};
  const auto run_tiles = [&](const void* decay) {
    run(Stage::tiles, arguments.tiles * panels, shape, decay);
  };
  if (problem.decays) {
    const DeviceTable table(stream, problem.decay_table);
    RowMemory decays = *problem.decays;
    decays.source = table.relocate(decays.source);
    run_tiles(&decays);
    table.keep();
  } else if (problem.kind == ScanProblem::Kind::decayed_sum) {
    visit_decay(problem, [&](const auto& rule) { run_tiles(&rule); });
  } else {
    run_tiles(nullptr);
  }
  const int64_t resident = int64_t{panel.resident_blocks()} * stream.gpu().multiprocessors;
  const int waves = may_have_unheld_rows(problem) ? kSoftmaxWaves : 1;
  run(Stage::long_rows, std::min(waves * resident, arguments.most_deferred), shape);
  uploaded.keep();
}

}  // namespace serried::cuda
