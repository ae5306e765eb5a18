// The first kernel of a select or sort, and the last of one with a small k and long lines.
#pragma once

#include "ops/select/cuda/arguments.h"
#include "ops/select/cuda/teams.cuh"
#include "ops/select/cuda/thread_lines.cuh"
#include "ops/select/cuda/tiny_lines.cuh"
#include "ops/select/cuda/warp_selector.cuh"
#include "ops/select/tuning.h"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// The lanes that `belong` add their lines to a list. The whole warp must call.
inline void enlist(const LineList& list, bool belongs, int64_t line, uint32_t length) {
  if (!__any_sync(kWholeWarp, belongs)) return;
  const uint32_t tickets = (length - 1) / list.ticket_length + 1;
  const uint64_t own = belongs ? uint64_t{tickets} << 32 | 1 : 0;
  const uint64_t through_own = scan_warp(own);
  uint64_t before = 0;
  if (warp_lane() == kWarp - 1) before = atomicAdd(list.totals, through_own);
  before = __shfl_sync(kWholeWarp, before, kWarp - 1) + through_own - own;
  const auto at = static_cast<uint32_t>(before);
  const auto first_ticket = static_cast<uint32_t>(before >> 32);
  if (!belongs || at >= list.capacity) return;
  list.entries[at] = {line, first_ticket,
                      int64_t{first_ticket} + tickets <= list.most_tickets ? tickets : 0};
}

/// Each lane describes the line at `index`, unless that is -1, and lists it if it is too long for
/// this kernel. Gives its length, or 0 if it has no work.
template <bool kOutputs = true, class Bits>
uint32_t describe_line(const SelectArguments& arguments, int64_t index, Line<Bits>& described) {
  uint32_t length = 0;
  if (index >= 0) {
    const Line<Bits> line = arguments.selection.line<Bits, kOutputs>(index);
    described = line;
    length = line.k > 0 ? line.length : 0;
    // A longer line would mostly have left the cache again when its turn comes.
    if (length > 0 && length <= 2 * kWarp) prefetch(line.data);
  }
  const uint32_t* starts = arguments.class_starts;
  if (__any_sync(kWholeWarp, length > starts[0])) {
#pragma unroll 1
    for (int i = 0; i < kLineClasses; ++i) {
      enlist(arguments.lists[i], length > starts[i] && (i == kLongLines || length <= starts[i + 1]),
             index, length);
    }
  }
  __syncwarp();
  return length;
}

/// A warp's groups of lines. It has several, which evens out the warps of a block. The whole warp
/// must make every call.
class LineGroups {
 public:
  explicit LineGroups(const SelectArguments& arguments)
      : selection_(arguments.selection),
        count_(arguments.line_count),
        size_(arguments.lines_per_warp),
        first_(grid_warp() * size_) {}

  [[nodiscard]] bool are_left() const { return first_ < count_; }

  /// The lane's line of the next group, or -1.
  int64_t take() {
    const int64_t line = own_line();
    advance();
    return line;
  }

  /// As take(), for the lines that are not empty of as many groups as fit. Counts those in
  /// `groups`.
  int64_t gather(int64_t* gathered, int& groups) {
    int count = 0;
#pragma unroll 1
    for (groups = 0; are_left(); ++groups, advance()) {
      const int64_t line = own_line();
      const bool filled =
          line >= 0 && selection_.source.rows.extent(selection_.row_of(line)).length > 0;
      const unsigned all = __ballot_sync(kWholeWarp, filled);
      if (count + __popc(all) > size_) break;
      if (filled) gathered[count + __popc(all & lanes_before())] = line;
      count += __popc(all);
    }
    __syncwarp();
    return warp_lane() < count ? gathered[warp_lane()] : -1;
  }

 private:
  [[nodiscard]] int64_t own_line() const {
    const int64_t line = first_ + warp_lane();
    return warp_lane() < size_ && line < count_ ? line : -1;
  }

  void advance() {
    first_ += int64_t{gridDim.x} * (kBlockThreads / kWarp) * size_;
    if (selection_.features.value != 1 || own_line() < 0) return;
    prefetch_offset(selection_.source.rows);
    prefetch_offset(selection_.indices.rows.rows);
  }

  void prefetch_offset(const Rows& rows) const {
    if (rows.offsets.data != nullptr) prefetch(rows.offsets.address(first_ + warp_lane()));
  }

  const Selection& selection_;
  int64_t count_;
  int size_;
  int64_t first_;
};

template <class Storage>
Storage& own_warp_storage() {
  return dynamic_storage<Storage[kBlockThreads / kWarp]>()[agreed_warp()];
}

/// The warp calls `visit(lane)` for the lanes that are `left`, one by one. Meanwhile the next one's
/// line is fetched, unless it is longer than `longest_fetched`.
template <bool kWalked, class Bits, class Visit>
void for_each_left_line(const Line<Bits>* lines, uint32_t left, uint32_t longest_fetched,
                        Visit visit) {
  const uint32_t ahead = warp_lane() * (kCacheLineBytes / sizeof(Bits));
#pragma unroll 1
  while (left != 0) {
    const int lane = __ffs(static_cast<int>(left)) - 1;
    left &= left - 1;
    if (!kWalked && left != 0) {
      const Line<Bits>& next = lines[__ffs(static_cast<int>(left)) - 1];
      if (ahead < next.length && next.length <= longest_fetched) prefetch(next.data + ahead);
    }
    visit(lane);
  }
}

/// Selects from the lines of the lanes that are `left`. Lines that are `kListed` have
/// the lane's `first_ticket`, and maybe levels.
template <bool kWalked, bool kListed, class Bits>
void select_each_line(const SelectArguments& arguments, WarpStorage<Bits>& storage, uint32_t left,
                      uint32_t first_ticket = 0) {
  const WarpSelector<KeyOf<Bits>> selector{storage.longer.entries, storage.longer.parents};
  for_each_left_line<kWalked>(storage.lines, left, kListed ? arguments.longest_level : ~0U,
                              [&](int lane) {
                                const Levels<Bits, kWalked> levels{
                                    arguments, storage.lines[lane],
                                    kListed ? __shfl_sync(kWholeWarp, first_ticket, lane) : 0};
                                select_line<kWarp>(selector, levels, kListed ? levels.top() : 0);
                              });
}

/// The warp ranks a group's tiny lines together. The others go to its teams, or else it takes them
/// one by one: the code for both would not fit in the instruction cache. With `kThreadLines`,
/// threads come before all of that, if enough lines suit them.
///
/// Describing a group costs as much however few of its lines have values. So once half were empty,
/// the warp looks first, for as long as that saves it a group.
template <class Bits, bool kWalked, bool kTeams, bool kThreadLines>
__global__ void __launch_bounds__(kBlockThreads, warp_select_blocks(sizeof(Bits)))
    select_short_lines(const __grid_constant__ SelectArguments arguments) {
  await_previous_kernel();
  auto& storage = own_warp_storage<WarpStorage<Bits, kTeams>>();
  LineGroups groups(arguments);
  const TinyLines<Bits, kWalked> tiny(arguments.selection, storage.lines, storage.tiny);
  if (warp_lane() == 0) storage.notes = {};
  bool sparse = false;
#pragma unroll 1
  while (groups.are_left()) {
    int taken = 1;
    const int64_t index = sparse ? groups.gather(storage.gathered_lines, taken) : groups.take();
    uint32_t length = describe_line(arguments, index, storage.lines[warp_lane()]);
    const int busy = __popc(__ballot_sync(kWholeWarp, length > 0));
    sparse = taken > 1 || 2 * busy <= arguments.lines_per_warp;

    if constexpr (kThreadLines) {
      const bool suits = length <= kThreadLine;
      if (__popc(__ballot_sync(kWholeWarp, suits && length > kTinyLine)) >= kLeastThreadLines) {
        ThreadLines<Bits>(arguments.selection, storage.lines, storage.threads)
            .select(suits ? length : 0);
        if (suits) length = 0;
      }
    }
    tiny.select(length <= kTinyLine ? length : 0, storage.notes.saw_ties);
    const bool longer = length > kTinyLine && length <= arguments.class_starts[0];
    if constexpr (kTeams) {
      TeamQueue<Bits>(arguments.selection, storage).add(longer ? length : 0, !groups.are_left());
    } else {
      select_each_line<kWalked, false>(arguments, storage, __ballot_sync(kWholeWarp, longer));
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
  auto& storage = own_warp_storage<WarpStorage<Bits>>();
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
    if (entry.tickets > 0) storage.lines[warp_lane()] = arguments.selection.line<Bits>(entry.line);
    __syncwarp();
    const uint32_t left =
        __ballot_sync(kWholeWarp, entry.tickets > 0 && storage.lines[warp_lane()].k > 0);
    select_each_line<kWalked, true>(arguments, storage, left, entry.first_ticket);
  }
}

}  // namespace serried::cuda
