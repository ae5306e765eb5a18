#include <bit>

#include "base/table.h"
#include "ops/expand/expand.h"
#include "rows/cuda/cuts.h"
#include "runtime/cuda/launch.h"

namespace serried::cuda {

void expand(const Expansion& expansion, const Context& context) {
  const Stream stream(context);
  const int unit_bytes = widest_unit(expansion.entries | expansion.entry_step |
                                     expansion.entry_bytes | expansion.values);
  const auto& kernels = load_kernels(stream, {'e', static_cast<char>(unit_bytes)}, [&] {
    return Program{"ops/expand/cuda/expand.cuh",
                   {message("serried::cuda::expand_tiles<", unit_bytes, '>')}};
  });

  const int64_t units = expansion.entry_bytes / unit_bytes;
  const auto width =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min<int64_t>(units, kBlockThreads)));
  const int64_t panels = ceil_div(units, width);
  const int64_t parts =
      std::min(width, ceil_div(expansion.rows.values * width, int64_t{kExpandTilePlaces}));
  ExpandArguments arguments{expansion, nullptr, static_cast<int>(width),
                            static_cast<uint32_t>(panels), static_cast<uint32_t>(parts)};
  const int64_t blocks = kExpandTiling.tile_count(expansion.rows) * panels * parts;
  const Scratch scratch(stream, [&](Carver& carver) {
    arguments.cuts = carve_cuts(carver, stream, expansion.rows, kExpandTiling, blocks);
  });
  find_cuts(stream, expansion.rows, kExpandTiling, arguments.cuts);
  launch(stream, kernels[0], blocks, {&arguments});
}

}  // namespace serried::cuda
