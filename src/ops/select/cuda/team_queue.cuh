// Hands a warp's lines to its teams. Those that would leave a team idle wait for the next group.
#pragma once

#include "ops/select/cuda/team_selector.cuh"
#include "ops/select/tuning.h"

namespace serried::cuda {

template <class Bits>
class TeamQueue {
 public:
  TeamQueue(const Selection& selection, WarpRoom<Bits, true>& room)
      : selection_(selection), room_(room) {}

  /// `length` is that of the lane's line if it is for a team, and else 0. The whole warp must call.
  void add(int length, bool last) const {
    const int count = room_.notes.waiting + __popc(__ballot_sync(kWholeWarp, length > 0));
    if (count == 0) return;
    line_up(length, count);
    const auto line_at = [&](int at) -> const Line<Bits>& {
      return room_.lines[room_.longer.order[lesser(at, count - 1)]];
    };
    const int team = warp_lane() / kSelectTeam;
    const int waiting = last ? 0 : count % kSelectTeams;
#pragma unroll 1
    for (int first = 0; first < count - waiting; first += kSelectTeams) {
      const Line<Bits>& next = line_at(first + kSelectTeams + team);
      const uint32_t ahead = warp_lane() % kSelectTeam * (kLineBytes / sizeof(Bits));
      if (ahead < next.length) prefetch(next.data + ahead);
      TeamSelector<Bits>(selection_, line_at(first + team), first + team < count)
          .select(room_.longer.teams[team]);
    }
    const Line<Bits> kept = line_at(count - waiting + warp_lane());
    __syncwarp();
    if (warp_lane() < waiting) room_.lines[kWarp + warp_lane()] = kept;
    if (warp_lane() == 0) room_.notes.waiting = waiting;
  }

 private:
  /// Teams take as long as their longest line. So if there are lines for two turns, those of like
  /// length go together.
  void line_up(int length, int count) const {
    constexpr int kStep = 64;
    const int own_size = ceil_div(count < 2 * kSelectTeams ? lesser(length, 1) : length, kStep);
    uint8_t* order = room_.longer.order;
    int placed = room_.notes.waiting;
    if (warp_lane() < placed) order[warp_lane()] = kWarp + warp_lane();
#pragma unroll 1
    for (int size = 1; placed < count; ++size) {
      const unsigned all = __ballot_sync(kWholeWarp, own_size == size);
      if (own_size == size) order[placed + __popc(all & lanes_before())] = warp_lane();
      placed += __popc(all);
      meet_again();
    }
    __syncwarp();
  }

  const Selection& selection_;
  WarpRoom<Bits, true>& room_;
};

}  // namespace serried::cuda
