// The first kernel of a select or sort, and the last of one with a small k and long lines.
#pragma once

#include "ops/select/cuda/line_groups.cuh"
#include "ops/select/cuda/team_queue.cuh"
#include "ops/select/cuda/tiny_lines.cuh"
#include "ops/select/cuda/warp_selector.cuh"
#include "ops/select/tuning.h"

namespace serried::cuda {

template <class Room>
Room& own_warp_room() {
  return dynamic_room<Room[kBlockThreads / kWarp]>()[agreed_warp()];
}

/// The warp takes the lines of the lanes that are `left`, one by one. Lines that are `kListed` have
/// the lane's `first_ticket`, and maybe levels.
template <bool kWalked, bool kListed, class Bits>
void select_each_line(const SelectArguments& arguments, WarpRoom<Bits>& room, uint32_t left,
                      uint32_t first_ticket = 0) {
  const WarpSelector<KeyOf<Bits>> selector{room.longer.entries, room.longer.parents};
  const uint32_t ahead = warp_lane() * (kLineBytes / sizeof(Bits));
#pragma unroll 1
  while (left != 0) {
    const int lane = __ffs(static_cast<int>(left)) - 1;
    left &= left - 1;
    if (!kWalked && left != 0) {
      const Line<Bits>& next = room.lines[__ffs(static_cast<int>(left)) - 1];
      if (ahead < next.length && (!kListed || next.length <= arguments.longest_level))
        prefetch(next.data + ahead);
    }
    const Levels<Bits, kWalked> levels{arguments, room.lines[lane],
                                       kListed ? __shfl_sync(kWholeWarp, first_ticket, lane) : 0};
    select_line<kWarp>(selector, levels, kListed ? levels.top() : 0);
  }
}

/// The warp ranks a group's tiny lines together. The others go to its teams, or else it takes them
/// one by one: the code for both would not fit in the instruction cache.
///
/// Describing a group costs as much however few of its lines have values. So once half were empty,
/// the warp looks first, for as long as that saves it a group.
template <class Bits, bool kWalked, bool kTeams>
__global__ void __launch_bounds__(kBlockThreads, warp_select_blocks(sizeof(Bits)))
    select_short_lines(const __grid_constant__ SelectArguments arguments) {
  await_previous_kernel();
  auto& room = own_warp_room<WarpRoom<Bits, kTeams>>();
  LineGroups groups(arguments);
  const TinyLines<Bits, kWalked> tiny(arguments.selection, room.lines, room.tiny);
  if (warp_lane() == 0) room.notes = {};
  bool sparse = false;
#pragma unroll 1
  while (groups.are_left()) {
    int taken = 1;
    const int64_t index = sparse ? groups.gather(room.gathered_lines, taken) : groups.take();
    const uint32_t length = describe_line(arguments, index, room.lines[warp_lane()]);
    const int busy = __popc(__ballot_sync(kWholeWarp, length > 0));
    sparse = taken > 1 || 2 * busy <= arguments.lines_per_warp;

    tiny.select(length <= kTinyLine ? length : 0, room.notes.saw_ties);
    const bool longer = length > kTinyLine && length <= arguments.class_starts[0];
    if constexpr (kTeams) {
      TeamQueue<Bits>(arguments.selection, room).add(longer ? length : 0, !groups.are_left());
    } else {
      select_each_line<kWalked, false>(arguments, room, __ballot_sync(kWholeWarp, longer));
    }
    __syncwarp();
  }
}

/// A warp walks down the levels of long lines, or looks at all of those that are too long for a
/// team.
template <class Bits, bool kWalked>
__global__ void __launch_bounds__(kBlockThreads, warp_select_blocks(sizeof(Bits)))
    descend_by_warps(const __grid_constant__ SelectArguments arguments) {
  await_previous_kernel();
  auto& room = own_warp_room<WarpRoom<Bits>>();
  const int64_t long_count = arguments.lists[kLongLines].count();
  const int64_t count = long_count + arguments.lists[kSmallBlockLines].count();
  const int64_t warps = int64_t{gridDim.x} * (kBlockThreads / kWarp);
  // Neighbours go to different blocks, so that a few lines spread over the device.
#pragma unroll 1
  for (int64_t first = blockIdx.x + int64_t{agreed_warp()} * gridDim.x; first < count;
       first += kWarp * warps) {
    const int64_t at = first + warp_lane() * warps;
    const Listed entry = at < long_count ? arguments.lists[kLongLines][at]
                         : at < count    ? arguments.lists[kSmallBlockLines][at - long_count]
                                         : Listed{};
    if (entry.tickets > 0) room.lines[warp_lane()] = arguments.selection.line<Bits>(entry.line);
    __syncwarp();
    const uint32_t left =
        __ballot_sync(kWholeWarp, entry.tickets > 0 && room.lines[warp_lane()].k > 0);
    select_each_line<kWalked, true>(arguments, room, left, entry.first_ticket);
  }
}

}  // namespace serried::cuda
