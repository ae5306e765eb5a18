#include "base/dims.h"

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

  const int64_t bytes = expansion.entry_bytes;
  const int64_t places =
      std::clamp<int64_t>(kExpandBlockBytes / bytes, kLeastExpandTilePlaces, kExpandTilePlaces);
  const Tiling tiling{static_cast<int>(places), 1, 1};
  const auto parts = ceil_div<int64_t>(places * bytes, kExpandBlockBytes);
  ExpandArguments arguments{expansion, tiling, nullptr, make_divisor(bytes),
                            static_cast<uint32_t>(parts)};
  const int64_t blocks = tiling.tile_count(expansion.rows) * parts;
  const Scratch scratch(stream, [&](Carver& carver) {
    arguments.cuts = carve_cuts(carver, stream, expansion.rows, tiling, blocks);
  });
  find_cuts(stream, expansion.rows, tiling, arguments.cuts);
  launch(stream, kernels[0], blocks, {&arguments});
}

}  // namespace serried::cuda
