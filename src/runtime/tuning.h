// Sizes of the hardware, and tuning constants that all operators share. None changes a result.
#pragma once

#include "scalar/scalar.h"

namespace serried::cpu {

/// How far ahead of a loop its values are fetched.
constexpr int kPrefetchBytes = 2048;
constexpr int kCacheLineBytes = 64;

/// How long an idle worker looks for a task before it sleeps.
constexpr int kSpinMicroseconds = 100;
/// With fewer tasks each, threads wait long for the last.
constexpr int64_t kLeastTurns = 4;

}  // namespace serried::cpu

namespace serried::cuda {

constexpr int kWarp = 32;
constexpr int kBlockThreads = 256;
constexpr int kMostBlockThreads = 512;
constexpr int kVectorBytes = 16;
constexpr int kCacheLineBytes = 128;

}  // namespace serried::cuda
