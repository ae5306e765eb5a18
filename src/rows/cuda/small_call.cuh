// A small call needs no tiles: each row has a team of warps, which share its chunks. That saves the
// scratch and the other launches, which would cost more than the call's work.
#pragma once

#include "rows/tuning.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// A warp's part in its row's team. A block has one or several teams.
struct RowTeam {
  int warps;
  int member;
  int first_warp;  ///< In the block.
  int64_t row;

  explicit RowTeam(int team_warps) : warps(team_warps) {
    const unsigned team = static_cast<unsigned>(agreed_warp()) / warps;
    first_warp = static_cast<int>(team) * warps;
    member = agreed_warp() - first_warp;
    row = int64_t{blockIdx.x} * (blockDim.x / kWarp / warps) + team;
  }

  /// Where the block keeps the totals of the team's chunks.
  [[nodiscard]] int first_slot() const { return first_warp * kSmallCallRounds; }
};

}  // namespace serried::cuda
