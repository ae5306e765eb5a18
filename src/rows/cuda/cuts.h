// The scheduler's launcher: finds the tiles of a call ahead of its kernels, where that pays.
#pragma once

#include "rows/tiles.h"
#include "runtime/cuda/compiler.h"
#include "runtime/cuda/scratch.h"

namespace serried::cuda {

/// Gives scratch for the cuts, or null if blocks do better to find their own.
Cut* carve_cuts(Carver& carver, const Stream& stream, const Rows& rows, Tiling tiling,
                int64_t blocks);

/// Does nothing if `cuts` is null.
void find_cuts(const Stream& stream, const Rows& rows, Tiling tiling, Cut* cuts);

Program cut_program();

}  // namespace serried::cuda
