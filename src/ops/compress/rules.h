// What the loops and kernels of compress work on. It keeps the elements that a mask chooses.
#pragma once

#include "rows/row_map.h"

namespace serried {

struct CompressLayout {
  DirectedRows rows;
  RowMemory in;
  RowMemory mask;
  RowMemory out;  ///< Packed, and filled from its first place on.
  IndexArray out_offsets;
  Divisor features;
  bool mask_has_own_rows;  ///< Whether it has other offsets or lengths than `rows`.
};

}  // namespace serried

namespace serried::cuda {

/// The mask at kWarp places, and how many are chosen before them in their span of kChunk.
struct alignas(8) MaskWord {
  uint32_t bits;
  uint32_t before;
};

struct CompressArguments {
  CompressLayout layout;
  int64_t spans;
  MaskWord* words;
  int64_t* span_starts;  ///< Where each span starts in the result, and where the last ends.
  int64_t parts;         ///< Warps that share a span's elements.
  int64_t moving_blocks;
};

}  // namespace serried::cuda
