// The constants that fix the order of a reduction, and with it every result's bits.
// docs/numerics.md describes the order. Unlike tuning constants, these hold on every device.
#pragma once

namespace serried {

/// Up to this many values go left to right; more go into this many strided lanes.
constexpr int kLanes = 32;

/// A longer row is cut into chunks of this many values, whose results are reduced in turn.
constexpr int kChunk = 1024;

}  // namespace serried
