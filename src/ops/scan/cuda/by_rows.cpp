// Launches the kernels that need no tiles: for small calls, and for softmax on rows of one length.
#include <bit>

#include "ops/scan/cuda/arguments.h"
#include "ops/scan/cuda/launching.h"
#include "rows/cuda/small_call.h"
#include "rows/tuning.h"

namespace serried::cuda {
namespace {

bool is_adjacent(const Source& source) {
  return source.is_straight() && (source.walk.strides.along[0] == 1 || source.longest == 1);
}

/// Each warp has a chunk's worth.
BlockShape shape_with_storage(const ScanProblem& problem, int threads) {
  return {threads, std::size_t{1} * threads * (kScanGroup + 1) * info(problem.reducer.work).bytes};
}

std::string program_key(const ScanProblem& problem, char kernel, int span = 0) {
  return std::string{'w', kernel, static_cast<char>(std::bit_width<unsigned>(span))} +
         rule_key(problem);
}

template <class... More>
Program make_program(const ScanProblem& problem, const char* kernel, const More&... more) {
  return {problem.is_softmax() ? "ops/scan/cuda/softmax_rows.cuh" : "ops/scan/cuda/small.cuh",
          {message("serried::cuda::", kernel, '<', element_name(problem.layout.in.source.dtype),
                   ", ", rule_name(problem), ", ", element_name(problem.layout.out.source.dtype),
                   more..., '>')}};
}

bool scan_if_small(const Stream& stream, const ScanProblem& problem, bool fills_outside) {
  const Source& in = problem.layout.in.source;
  const Source& out = problem.layout.out.source;
  if (in.longest > kScanGroup * kChunk || !in.is_straight() || !out.is_straight()) return false;
  const auto lanes = static_cast<int>(std::clamp<uint64_t>(
      std::bit_ceil<uint64_t>(ceil_div<int64_t>(in.longest, kSmallScanLaneValues)), 1, kWarp));
  const auto small =
      plan_small_call(stream.gpu(), in, kWarp / lanes, kBlockThreads, kSmallScanValues);
  if (!small) return false;
  const Kernels& kernels = load_kernels(stream, program_key(problem, 's'),
                                        [&] { return make_program(problem, "scan_small"); });
  const UploadedLayout uploaded(stream, problem);
  launch(stream, kernels[0], small->blocks,
         {&uploaded.layout, &problem.mode, &small->team_warps, &lanes, &fills_outside},
         shape_with_storage(problem, small->threads));
  uploaded.keep();
  return true;
}

void softmax_short_rows(const Stream& stream, const ScanProblem& problem) {
  const auto stretch_of = [](const RowMemory& memory) {
    const Source& source = memory.source;
    return Stretch{
        address_of(source.data),
        (source.rows.capacity * source.start_stride + source.row_strides.along[0]) * memory.bytes};
  };
  const Rows& all = problem.layout.in.source.rows;
  const EqualRows rows{stretch_of(problem.layout.in), stretch_of(problem.layout.out), all.count,
                       static_cast<int>(all.capacity)};
  const auto span = static_cast<int>(std::bit_ceil<unsigned>(std::max(rows.length, 2)));
  // A warp takes fewer rows while that leaves multiprocessors idle.
  const int64_t warps = int64_t{kResidentWarps / 2} * stream.gpu().multiprocessors;
  const auto rows_per_warp =
      static_cast<int>(std::min<int64_t>(ceil_div(rows.count, warps), kChunk / span));
  const Kernels& kernels = load_kernels(stream, program_key(problem, 'r', span), [&] {
    return make_program(problem, "softmax_short_rows", ", ", span);
  });
  launch(stream, kernels[0],
         ceil_div<int64_t>(rows.count, rows_per_warp * (kLeastSmallCallThreads / kWarp)),
         {&rows, &problem.mode, &rows_per_warp},
         shape_with_storage(problem, kLeastSmallCallThreads));
}

/// Nothing where tiles do better: if rows may differ in length, or are too long or too few.
std::optional<SmallCall> plan_teams(const Gpu& gpu, const ScanProblem& problem, bool are_equal) {
  const Source& in = problem.layout.in.source;
  const int most_threads =
      problem.reducer.work == DType::float64 ? kBlockThreads : kMostBlockThreads;
  const int64_t most_warps = most_threads / kWarp;
  const int64_t chunks = chunk_count(in.longest);
  if (!are_equal) return plan_small_call(gpu, in, 1, most_threads, kSmallScanValues);
  const int64_t rounds = ceil_div(chunks, most_warps);
  const bool fills_gpu = 2 * in.rows.count >= gpu.multiprocessors;
  if (rounds > (fills_gpu ? kSoftmaxRounds : 2)) return std::nullopt;
  const auto warps = static_cast<int>(ceil_div(chunks, rounds));
  const int teams = ceil_div(kLeastSmallCallThreads / kWarp, warps);
  return SmallCall{warps, teams * warps * kWarp, ceil_div<int64_t>(in.rows.count, teams)};
}

bool softmax_if_suited(const Stream& stream, const ScanProblem& problem, bool fills_outside) {
  const Source& in = problem.layout.in.source;
  const Source& out = problem.layout.out.source;
  if (!is_adjacent(in) || !is_adjacent(out) || !allows_small_calls()) return false;
  const bool are_equal = in.rows.offsets.data == nullptr && in.rows.lengths.data == nullptr;
  if (are_equal && in.longest <= kChunk && in.row_axes.count == 1 && out.row_axes.count == 1) {
    softmax_short_rows(stream, problem);
    return true;
  }
  const auto teams = plan_teams(stream.gpu(), problem, are_equal && in.longest > kChunk / 2);
  if (!teams) return false;
  const Kernels& kernels = load_kernels(stream, program_key(problem, 't'),
                                        [&] { return make_program(problem, "softmax_by_teams"); });
  const UploadedLayout uploaded(stream, problem);
  launch(stream, kernels[0], teams->blocks,
         {&uploaded.layout, &problem.mode, &teams->team_warps, &fills_outside},
         shape_with_storage(problem, teams->threads));
  uploaded.keep();
  return true;
}

}  // namespace

bool scan_without_tiles(const ScanProblem& problem, bool fills_outside, const Context& context) {
  if (problem.layout.features != 1 || problem.layout.rows.count == 0) return false;
  const Stream stream(context);
  if (problem.is_softmax()) return softmax_if_suited(stream, problem, fills_outside);
  return problem.kind == ScanProblem::Kind::scan && !has_wide_state(problem) &&
         scan_if_small(stream, problem, fills_outside);
}

}  // namespace serried::cuda
