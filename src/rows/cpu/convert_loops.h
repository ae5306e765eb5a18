// The CPU's conversions. Any two dtypes meet in a working type (float32, float64, int64 or uint64),
// which keeps the loops few.
#pragma once

#include <cstdint>

#include "serried/dtype.h"

namespace serried::cpu {

/// Converts `count` elements that lie `stride` apart into adjacent ones of a working type.
using GatherLoop = void (*)(const void* from, std::int64_t stride, std::int64_t count, void* to);
GatherLoop gather_loop(DType from, DType work);

/// Casts adjacent elements of a working type. Floats are multiplied by `factor` first.
using CastLoop = void (*)(const void* from, std::int64_t count, void* to, double factor,
                          Rounding rounding);
CastLoop cast_loop(DType work, DType to);

/// Copies bytes past the cache, which saves reading the destination. Other threads may not see them
/// before finish_streaming().
using StreamLoop = void (*)(const void* from, std::int64_t bytes, void* to);
StreamLoop stream_loop();
void finish_streaming();

}  // namespace serried::cpu
