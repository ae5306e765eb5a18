// Tuning constants of take, put and fills. They change speed, and never a result.
#pragma once

#include "runtime/tuning.h"

namespace serried::cuda {

constexpr int kPlacesPerWarp = 256;
constexpr int kPlaceLoads = 4;
constexpr int kPlaceBlocks = 5;
/// Blocks for each multiprocessor that look for the places outside a Ragged's rows.
constexpr int kOutsideBlocks = 4;

}  // namespace serried::cuda
