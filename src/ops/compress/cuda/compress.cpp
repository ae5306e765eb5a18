// Launches the kernels of compress.
#include "ops/compress/problem.h"
#include "ops/compress/rules.h"
#include "ops/compress/tuning.h"
#include "ops/offsets/back_ends.h"
#include "rows/cuda/device_table.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"
#include "scalar/cast.h"

namespace serried::cuda {

Program compress_program(DType dtype, bool has_features, bool mask_has_own_rows) {
  const std::string bits = visit_bits(dtype, [](auto own) { return type_name<decltype(own)>(); });
  return {"ops/compress/cuda/compress.cuh",
          {message("serried::cuda::count_mask<serried::cuda::",
                   mask_has_own_rows ? "OwnRowsReader" : "SpanReader", '>'),
           message("serried::cuda::move_chosen<", bits, ", ", std::boolalpha, has_features, '>')}};
}

void compress(const CompressProblem& problem, const Context& context) {
  const Stream stream(context);
  CompressArguments arguments{};
  CompressLayout& layout = arguments.layout = problem.layout;
  const DType dtype = layout.in.source.dtype;
  const bool has_features = layout.features.value > 1;
  const auto& kernels =
      load_kernels(stream,
                   {'m', static_cast<char>(dtype), static_cast<char>(has_features),
                    static_cast<char>(layout.mask_has_own_rows)},
                   [&] { return compress_program(dtype, has_features, layout.mask_has_own_rows); });
  const DeviceTable in_table(stream, problem.in_table);
  const DeviceTable mask_table(stream, problem.mask_table);
  layout.in.source = in_table.relocate(layout.in.source);
  layout.mask.source = mask_table.relocate(layout.mask.source);
  layout.rows.rows = layout.in.source.rows;

  constexpr int64_t kWarps = kBlockThreads / kWarp;
  arguments.spans = layout.rows.count > 0 ? chunk_count(layout.rows.rows.values) : 0;
  arguments.parts = std::max<int64_t>(layout.features.value / kCompressPartFeatures, 1);
  arguments.moving_blocks = ceil_div(arguments.spans * arguments.parts, kWarps);

  const Scratch scratch(stream, [&](Carver& carver) {
    arguments.words = carver.take<MaskWord>(arguments.spans * kWarp);
    arguments.span_starts = carver.take<int64_t>(arguments.spans + 1);
  });

  launch(stream, kernels[0], ceil_div(arguments.spans, kWarps), {&arguments});

  const IndexArray starts = IndexArray::of(arguments.span_starts);
  offsets_from_lengths(Counts::after_first(starts, arguments.spans), starts, context);
  const auto offset_blocks =
      ceil_div<int64_t>(layout.rows.count + 1, kBlockThreads * kCompressRows);
  launch(stream, kernels[1], arguments.moving_blocks + offset_blocks, {&arguments});
  in_table.keep();
  mask_table.keep();
}

}  // namespace serried::cuda
