// The first kernel of a select or sort, and the last of one with a small k and long lines.
#pragma once

#include "cuda/kernels/warp_selector.cuh"

namespace serried::cuda {

template <class Bits>
WarpRoom<Bits>& own_warp_room() {
  return dynamic_room<WarpRoom<Bits>[kBlockThreads / kWarp]>()[block_warp()];
}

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

/// Ranks the values of all tiny lines side by side. `length` is that of the lane's line if it is
/// tiny, and else 0.
template <class Bits, bool kWalked>
void rank_tiny_lines(const Selection& selection, WarpRoom<Bits>& room, int length) {
  using Key = KeyOf<Bits>;
  constexpr int kStep = 4;
  struct alignas(kVectorBytes) Group {
    Key at[kStep];
  };
  const int longest = __reduce_max_sync(kWholeWarp, length);
  if (longest == 0) return;
  const int through_own = scan_warp(length);
  const int count = __shfl_sync(kWholeWarp, through_own, kWarp - 1);
  auto* groups = reinterpret_cast<Group*>(room.tiny_keys);
#pragma unroll
  for (int i = 0; i < kTinyLine / kStep; ++i)
    groups[i * kWarp + warp_lane()] = {
        {kHighest<Key>, kHighest<Key>, kHighest<Key>, kHighest<Key>}};
#pragma unroll
  for (int i = 0; i < kTinyLine; ++i) {
    if (i < length) room.tiny_places[through_own - length + i] = warp_lane() * kTinyLine + i;
  }
  __syncwarp();

#pragma unroll 1
  for (int first = warp_lane(); first < count; first += kTinyLoads * kWarp) {
    uint32_t places[kTinyLoads];
    Bits loaded[kTinyLoads];
#pragma unroll
    for (int i = 0; i < kTinyLoads; ++i) {
      places[i] = room.tiny_places[lesser(first + i * kWarp, count - 1)];
      const Line<Bits>& line = room.lines[places[i] / kTinyLine];
      loaded[i] = load_element<kWalked>(line, places[i] % kTinyLine);
    }
    // With a condition on the store, the compiler would hold back its load until then.
#pragma unroll
    for (int i = 0; i < kTinyLoads; ++i)
      room.tiny_keys[first + i * kWarp < count ? places[i] : kWarp * kTinyLine + warp_lane()] =
          selection.rule.key(loaded[i]);
  }
  __syncwarp();

#pragma unroll 1
  for (int item = warp_lane(); item < count; item += kWarp) {
    const uint32_t place = room.tiny_places[item];
    const uint32_t owner = place / kTinyLine;
    const Ranked<Key> own{place % kTinyLine, room.tiny_keys[place]};
    Tally before;
#pragma unroll
    for (int done = 0; done < kTinyLine; done += kStep) {
      if (done >= longest) break;
      const Group others = groups[(owner * kTinyLine + done) / kStep];
#pragma unroll
      for (int i = 0; i < kStep; ++i)
        before.add_if_less({static_cast<Key>(done + i), others.at[i]}, own);
    }
    const Line<Bits>& line = room.lines[owner];
    const uint32_t rank = before.count();
    if (rank < line.k) selection.emit<kWalked>(line, rank, own);
  }
  __syncwarp();
}

/// Each lane describes the line at `index`, unless that is -1. The warp lists those that are too
/// long for it, ranks the tiny ones together, and takes the others one by one. Gives how many had
/// any work.
template <class Bits, bool kWalked>
int select_line_group(const SelectArguments& arguments, int64_t index) {
  const Selection& selection = arguments.selection;
  WarpRoom<Bits>& room = own_warp_room<Bits>();
  uint32_t length = 0;
  if (index >= 0) {
    const Line<Bits> line = selection.line<Bits>(index);
    room.lines[warp_lane()] = line;
    length = line.k > 0 ? line.length : 0;
    if (length > 0) prefetch(line.data);
  }
  const int busy = __popc(__ballot_sync(kWholeWarp, length > 0));
  const uint32_t* starts = arguments.class_starts;
  if (__any_sync(kWholeWarp, length > starts[0])) {
#pragma unroll 1
    for (int i = 0; i < kLineClasses; ++i) {
      enlist(arguments.lists[i], length > starts[i] && (i == kLongLines || length <= starts[i + 1]),
             index, length);
    }
  }
  __syncwarp();
  rank_tiny_lines<Bits, kWalked>(selection, room, length <= kTinyLine ? length : 0);

  const WarpSelector<KeyOf<Bits>> selector{room.entries, room.parents};
  uint32_t left = __ballot_sync(kWholeWarp, length > kTinyLine && length <= starts[0]);
  const auto next_line = [&]() -> const Line<Bits>& {
    return room.lines[__ffs(static_cast<int>(left)) - 1];
  };
#pragma unroll 1
  while (left != 0) {
    const Line<Bits>& line = next_line();
    left &= left - 1;
    const uint32_t ahead = warp_lane() * (kLineBytes / sizeof(Bits));
    if (!kWalked && left != 0 && ahead < next_line().length) prefetch(next_line().data + ahead);
    select_line<kWarp>(selector, Levels<Bits, kWalked>{arguments, line, 0}, 0);
  }
  return busy;
}

/// A warp's groups of lines. It has several, which evens out the warps of a block. The whole warp
/// must make every call.
class LineGroups {
 public:
  explicit LineGroups(const SelectArguments& arguments)
      : selection_(arguments.selection),
        size_(arguments.lines_per_warp),
        first_(grid_thread_index() / kWarp * size_) {}

  [[nodiscard]] bool are_left() const { return first_ < selection_.line_count(); }

  /// The lane's line of the next group, or -1.
  int64_t take() {
    const int64_t line = own_line();
    advance();
    return line;
  }

  /// Likewise for the lines that are not empty, of as many groups as fit, which it counts.
  int64_t gather(int64_t* room, int& groups) {
    int count = 0;
#pragma unroll 1
    for (groups = 0; are_left(); ++groups, advance()) {
      const int64_t line = own_line();
      const bool filled =
          line >= 0 && selection_.source.rows.extent(selection_.row_of(line)).length > 0;
      const unsigned all = __ballot_sync(kWholeWarp, filled);
      if (count + __popc(all) > size_) break;
      if (filled) room[count + __popc(all & lanes_before())] = line;
      count += __popc(all);
    }
    __syncwarp();
    return warp_lane() < count ? room[warp_lane()] : -1;
  }

 private:
  [[nodiscard]] int64_t own_line() const {
    const int64_t line = first_ + warp_lane();
    return warp_lane() < size_ && line < selection_.line_count() ? line : -1;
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
  int size_;
  int64_t first_;
};

/// Describing a group costs as much however few of its lines have values. So once half were empty,
/// the warp looks first, for as long as that saves it a group.
template <class Bits, bool kWalked>
__global__
__launch_bounds__(kBlockThreads, sizeof(Bits) == 8 ? 3 : kWarpSelectBlocks) void select_short_lines(
    const __grid_constant__ SelectArguments arguments) {
  await_previous_kernel();
  LineGroups groups(arguments);
  bool sparse = false;
#pragma unroll 1
  while (groups.are_left()) {
    int taken = 1;
    const int64_t line =
        sparse ? groups.gather(own_warp_room<Bits>().gathered_lines, taken) : groups.take();
    const int busy = select_line_group<Bits, kWalked>(arguments, line);
    sparse = taken > 1 || 2 * busy <= arguments.lines_per_warp;
    __syncwarp();
  }
}

/// A warp walks down the levels of each long line.
template <class Bits, bool kWalked>
__global__ __launch_bounds__(
    kBlockThreads,
    sizeof(Bits) == 8
        ? 3
        : kDescendBlocks) void descend_by_warps(const __grid_constant__ SelectArguments arguments) {
  await_previous_kernel();
  const LineList& list = arguments.lists[kLongLines];
  WarpRoom<Bits>& room = own_warp_room<Bits>();
  const WarpSelector<KeyOf<Bits>> selector{room.entries, room.parents};
  const int64_t count = list.count();
  // Neighbours go to different blocks, so that a few lines spread over the device.
#pragma unroll 1
  for (int64_t at = blockIdx.x + int64_t{block_warp()} * gridDim.x; at < count;
       at += int64_t{gridDim.x} * (kBlockThreads / kWarp)) {
    const Listed entry = list[at];
    __syncwarp();
    if (warp_lane() == 0) room.lines[0] = arguments.selection.line<Bits>(entry.line);
    __syncwarp();
    const Levels<Bits, kWalked> levels{arguments, room.lines[0], entry.first_ticket};
    if (entry.tickets > 0 && levels.line.k > 0) select_line<kWarp>(selector, levels, levels.top());
  }
}

}  // namespace serried::cuda
