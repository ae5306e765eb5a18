// What the host hands to the kernels of compress.
#pragma once

#include "ops/compress/rules.h"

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
  int64_t* span_starts;  ///< In the result; with one more entry, for the end.
  int64_t parts;         ///< Warps that share a span's elements.
  int64_t moving_blocks;
};

}  // namespace serried::cuda
