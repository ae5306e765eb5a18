// How the warps of a select's first kernel come by their lines, a group at a time.
#pragma once

#include "ops/select/cuda/arguments.h"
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
template <class Bits>
uint32_t describe_line(const SelectArguments& arguments, int64_t index, Line<Bits>& described) {
  uint32_t length = 0;
  if (index >= 0) {
    const Line<Bits> line = arguments.selection.line<Bits>(index);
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

}  // namespace serried::cuda
