// A warp's tile of the operands that are adjacent along its threads' strands, and not across them.
// They pass through shared memory, so that the warp reads and writes them one strand at a time.
#pragma once

#include "ops/update/cuda/strand.cuh"
#include "ops/update/tuning.h"

namespace serried::cuda {

constexpr int kTilePitch = update::kTileSide + 1;  // keeps a column's elements in different banks
constexpr int kTileElements = kTilePitch * update::kTileSide;
static_assert(update::kTileSide == kWarp);

inline char* warp_tiles() {
  __shared__ uint64_t tiles[kUpdateThreads / kWarp][kTileElements * kUpdateTuning.staged_bytes / 8];
  return reinterpret_cast<char*>(tiles[block_warp()]);
}

/// Moves a tile to or from shared memory. Each thread gives its own strand. The whole warp must
/// call.
template <class Bits, bool kLoads>
__attribute__((noinline)) void move_tile(int offset, int64_t start, int64_t step, int reach) {
  constexpr int kAtOnce = 64 / greater<int>(sizeof(Bits), 4);
  Bits* column = reinterpret_cast<Bits*>(warp_tiles() + offset) + warp_lane();
  __syncwarp();
#pragma unroll 1
  for (int first = 0; first < update::kTileSide; first += kAtOnce) {
    Bits loaded[kAtOnce] = {};
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n) {
      const int64_t address = __shfl_sync(kWholeWarp, start, first + n) + warp_lane() * step;
      const bool exists = warp_lane() < __shfl_sync(kWholeWarp, reach, first + n);
      if (exists && kLoads) loaded[n] = load_global<Bits>(address);
      if (exists && !kLoads) store_global(address, column[(first + n) * kTilePitch]);
    }
#pragma unroll
    for (int n = 0; kLoads && n < kAtOnce; ++n) column[(first + n) * kTilePitch] = loaded[n];
  }
  __syncwarp();
}

/// Moves a strand back, so that it starts on a sector of the task's `aligning` operand, and gives
/// its new reach. Two warps that each write a part of a sector cost more than a third of the speed.
template <class Body>
int align_strand(const update::TaskView& view, Tracks<Body::kTracks>& start) {
  int back = 0;
  Body::each_operand([&]<class Operand>(Operand) {
    if ((view.task.aligning >> Operand::kTrack & 1) != 0)
      back =
          (start[Operand::kTrack] & (update::kSectorBytes - 1)) / sizeof(typename Operand::Stored);
  });
  const int64_t along = start[Body::kFirstCounter + update::kAlong];
  const int64_t begin = greater(along - back, 0L);
  view.advance(start, update::kStrandSteps, begin - along);
  return static_cast<int>(
      greater(lesser(along - back + update::kTileSide, view.task.length) - begin, 0L));
}

/// Asks for the operands that are read directly, so that they arrive while the others are staged.
/// Each thread asks for one step of the first thread's strand. The whole warp must call.
template <class Body>
void prefetch_untransposed(uint64_t transposed, const Tracks<Body::kTracks>& start,
                           const Tracks<Body::kTracks>& steps, int reach) {
  Body::each_operand([&]<class Operand>(Operand) {
    constexpr int kTrack = Operand::kTrack;
    if (!Operand::kLoaded || (transposed >> kTrack & 1) != 0) return;
    const int64_t first = __shfl_sync(kWholeWarp, start.at[kTrack], 0);
    if (warp_lane() < __shfl_sync(kWholeWarp, reach, 0))
      prefetch(in_global<int>(first + warp_lane() * steps.at[kTrack]));
  });
}

template <class Body>
struct TransposedOperands {
  using Cursor = Tracks<Body::kTracks>;

  uint64_t tracks;
  const Cursor& start;
  const Cursor& steps;
  int reach;

  /// Loads the tile, and points the staged tracks at it.
  void load(Cursor& staged_start, Cursor& staged_steps) const {
    each([&]<class Operand, class Bits>(Operand, Bits, int offset) {
      constexpr int kTrack = Operand::kTrack;
      if constexpr (Operand::kLoaded)
        move_tile<Bits, true>(offset, start.at[kTrack], steps.at[kTrack], reach);
      staged_start.at[kTrack] = reinterpret_cast<int64_t>(warp_tiles() + offset +
                                                          warp_lane() * kTilePitch * sizeof(Bits));
      staged_steps.at[kTrack] = sizeof(Bits);
    });
  }

  void store() const {
    each([&]<class Operand, class Bits>(Operand, Bits, int offset) {
      constexpr int kTrack = Operand::kTrack;
      if constexpr (Operand::kStored)
        move_tile<Bits, false>(offset, start.at[kTrack], steps.at[kTrack], reach);
    });
  }

 private:
  template <class Visit>
  void each(Visit visit) const {
    int offset = 0;
    Body::each_operand([&]<class Operand>(Operand operand) {
      constexpr int kBytes = sizeof(typename Operand::Stored);
      using Bits = Either<kBytes <= 2, Either<kBytes == 1, uint8_t, uint16_t>,
                          Either<kBytes == 4, uint32_t, uint64_t>>;
      if ((tracks >> Operand::kTrack & 1) == 0) return;
      visit(operand, Bits{}, offset);
      offset += kTileElements * kBytes;
    });
  }
};

}  // namespace serried::cuda
