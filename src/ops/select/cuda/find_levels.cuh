// Builds the levels of the long lines. This is the only pass over all of their values, and takes
// the same time whatever they are.
#pragma once

#include "ops/select/cuda/levels.cuh"
#include "ops/select/tuning.h"

namespace serried::cuda {

/// A warp reads one chunk of a level, and writes its share of the two above.
template <class Bits, bool kWalked>
void find_least_keys(const Levels<Bits, kWalked>& levels, int level, uint32_t chunk) {
  using Key = KeyOf<Bits>;
  constexpr int kLoads = sizeof(Bits) == 8 ? kWarp / 2 : kWarp;
  const Keys<Bits, kWalked> keys = levels.keys(level);
  const uint32_t first = chunk * kChunk + warp_lane();
  Key own = kHighest<Bits>;
  if (!kWalked && keys.line.length - chunk * kChunk >= kChunk) {
    const Bits* data = as_global(keys.line.data + first);
#pragma unroll 1
    for (int done = 0; done < kWarp; done += kLoads) {
      Bits loaded[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) loaded[i] = data[(done + i) * kWarp];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const Key least = warp_least(keys.rule.key(loaded[i]));
        if (warp_lane() - done == i) own = least;
      }
    }
  } else {
    const Candidates<Bits, kWalked> all{keys, nullptr, keys.line.length};
#pragma unroll 1
    for (int done = 0; done < kWarp && chunk * kChunk + done * kWarp < all.count;
         done += kWarpSelectLoads) {
      Ranked<Key> entries[kWarpSelectLoads];
      all.template read<kWarp>(chunk * kChunk + done * kWarp, entries);
#pragma unroll
      for (int i = 0; i < kWarpSelectLoads; ++i) {
        const Key least = warp_least(entries[i].key);
        if (warp_lane() - done == i) own = least;
      }
    }
  }
  const uint32_t group = chunk * kWarp + warp_lane();
  if (group < levels.length(level + 1)) levels.storage(level + 1)[group] = own;
  const Key least = warp_least(own);
  if (warp_lane() == 0) levels.storage(level + 2)[chunk] = least;
}

/// A ticket is a chunk of level 0, and warps are `spacing` tickets apart. A chunk of level 2 covers
/// kChunk tickets, and is taken by the warp at every half of that many, since lines start anywhere.
template <class Bits, bool kWalked>
__global__ __launch_bounds__(kBlockThreads, kMinimaBlocks) void find_levels(
    const __grid_constant__ SelectArguments arguments, int level, int spacing) {
  await_previous_kernel();
  const LineList& list = arguments.lists[kLongLines];
  const int64_t first = grid_warp() * spacing;
  const int64_t end = lesser(first + (level == 0 ? spacing : 1), list.tickets());
  for_each_piece(list, first, end, [&](int64_t, Listed entry, uint32_t from, uint32_t to) {
    const Line<Bits> line = arguments.selection.line<Bits>(entry.line);
    const Levels<Bits, kWalked> levels{arguments, line, entry.first_ticket};
    if (level != 0) {
      from /= kChunk / 2;
      to = levels.top() > level && from * kChunk < levels.length(level) ? from + 1 : from;
    }
#pragma unroll 1
    for (uint32_t chunk = from; chunk < to; ++chunk) find_least_keys(levels, level, chunk);
  });
}

}  // namespace serried::cuda
