// Compress reads the mask once, into bits and counts. After their running sum, every place knows
// where it goes. A warp takes a span of kChunk places, whatever rows they are in.
#pragma once

#include "ops/compress/rules.h"
#include "ops/compress/tuning.h"
#include "runtime/cuda/global.cuh"
#include "runtime/cuda/warp.cuh"
#include "scalar/cast.h"

namespace serried::cuda {

/// Finds an operand's elements among the places of one span. The whole warp must construct it.
class SpanReader {
 public:
  SpanReader(const DirectedRows& rows, const RowMemory& memory, int64_t span)
      : rows_(rows), memory_(memory), first_(span * kChunk) {
    const int64_t end = lesser(first_ + kChunk, rows.rows.values);
    Extent inside{rows.start(0), rows.start(rows.count) - rows.start(0)};
    if (!memory.packed) {
      low_ = rows.row_at(first_, 0, rows.count - 1, TeamProbe<kWarp>{});
      high_ = rows.row_at(end - 1, low_, rows.count - 1, TeamProbe<kWarp>{});
      straight_ = low_ == high_ && memory.is_straight(rows, low_);
      if (straight_) inside = rows.extent(low_);
    }
    begin_ = static_cast<int>(clamped<int64_t>(inside.start - first_, 0, kChunk));
    end_ = static_cast<int>(clamped<int64_t>(inside.start + inside.length - first_, 0, kChunk));
    if (straight_) stretch_ = memory.from_index(rows, low_, inside, first_ - inside.start, 0);
  }

  [[nodiscard]] bool is_straight() const { return straight_; }
  [[nodiscard]] bool covers(int place) const { return place >= begin_ && place < end_; }

  /// Gives the address of feature 0. Unless the span is straight, it is 0 between the rows.
  template <bool kStraight>
  [[nodiscard]] int64_t address(int place) const {
    if constexpr (kStraight)
      return stretch_.address + place * stretch_.step;
    else
      return address_at(rows_, memory_, first_ + place, 0, low_, high_);
  }

 private:
  const DirectedRows& rows_;
  const RowMemory& memory_;
  int64_t first_;
  int64_t low_ = 0;
  int64_t high_ = 0;
  bool straight_ = true;
  int begin_;
  int end_;
  Stretch stretch_{};
};

/// As SpanReader, for a mask with offsets or lengths of its own, which lacks the places past its
/// rows.
class OwnRowsReader {
 public:
  OwnRowsReader(const DirectedRows& rows, const RowMemory& mask, int64_t span)
      : rows_(rows), mask_(mask.source), first_(span * kChunk) {
    const int64_t end = lesser(first_ + kChunk, rows.rows.values);
    low_ = rows.row_at(first_, 0, rows.count - 1, TeamProbe<kWarp>{});
    high_ = rows.row_at(end - 1, low_, rows.count - 1, TeamProbe<kWarp>{});
    // Packed rows of equal lengths lie a constant distance apart.
    behind_ = mask_.rows.start(low_) - rows.start(low_);
    bool is_constant = mask.packed && high_ - low_ < kCompressComparedRows;
#pragma unroll 1
    for (int64_t row = low_ + 1 + warp_lane(); is_constant && row <= high_ + 1; row += kWarp)
      is_constant = mask_.rows.start(row) - rows.start(row) == behind_;
    straight_ = __all_sync(kWholeWarp, is_constant);
    begin_ = straight_ ? rows.start(low_) : 0;
    end_ = straight_ ? lesser(rows.start(high_ + 1), end) : end;
  }

  [[nodiscard]] bool is_straight() const { return straight_; }
  [[nodiscard]] bool covers(int place) const {
    return first_ + place >= begin_ && first_ + place < end_;
  }

  template <bool kStraight>
  [[nodiscard]] int64_t address(int place) const {
    if constexpr (kStraight) {
      return reinterpret_cast<int64_t>(mask_.data) +
             (first_ + place + behind_) * mask_.start_stride;
    } else {
      const int64_t row = rows_.row_at(first_ + place, low_, high_, SerialProbe{});
      const Extent model = rows_.extent(row);
      const Extent own = mask_.rows.extent(row);
      const int64_t at = first_ + place - model.start;
      if (at < 0 || at >= lesser(model.length, own.length)) return 0;
      return reinterpret_cast<int64_t>(mask_.first_value(row, own.start, 1)) +
             mask_.walk.offset(at);
    }
  }

 private:
  const DirectedRows& rows_;
  const Source& mask_;
  int64_t first_;
  int64_t low_;
  int64_t high_;
  int64_t behind_;
  bool straight_;
  int64_t begin_;
  int64_t end_;
};

template <bool kStraight, int kAtOnce, class Reader>
uint32_t read_mask_word(const Reader& reader) {
  uint32_t own = 0;
#pragma unroll 1
  for (int first = 0; first < kWarp; first += kAtOnce) {
    uint8_t loaded[kAtOnce] = {};
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n) {
      const int place = (first + n) * kWarp + warp_lane();
      if (!reader.covers(place)) continue;
      const int64_t address = reader.template address<kStraight>(place);
      if (kStraight || address != 0) loaded[n] = load_global<uint8_t>(address);
    }
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n) {
      const uint32_t bits = __ballot_sync(kWholeWarp, loaded[n] != 0);
      if (first + n == warp_lane()) own = bits;
    }
  }
  return own;
}

/// A bit for each of a thread's kWarp adjacent and aligned bytes.
inline uint32_t read_adjacent_word(int64_t address) {
  using Half = Vector<uint32_t, kVectorBytes / 4>;
  const Half halves[2] = {load_global<Half>(address), load_global<Half>(address + kVectorBytes)};
  uint32_t bits = 0;
#pragma unroll
  for (int i = 0; i < kWarp / 4; ++i) {
    const uint32_t bytes = halves[i / 4].at[i % 4];
    const uint32_t tops = (((bytes & 0x7f7f7f7fU) + 0x7f7f7f7fU) | bytes) & 0x80808080U;
    bits |= (tops * 0x00204081U) >> 28 << (4 * i);  // the product gathers them in its top four
  }
  return bits;
}

template <class Reader>
__global__ void __launch_bounds__(kBlockThreads, kCompressBlocks)
    count_mask(const __grid_constant__ CompressArguments arguments) {
  const int64_t span = grid_thread_index() / kWarp;
  await_previous_kernel();
  if (span >= arguments.spans) return;
  const Reader reader(arguments.layout.rows, arguments.layout.mask, span);
  const int64_t first = reader.template address<true>(0);
  const bool adjacent = reader.is_straight() && reader.covers(0) && reader.covers(kChunk - 1) &&
                        reader.template address<true>(1) == first + 1 && first % kVectorBytes == 0;
  const uint32_t bits = adjacent               ? read_adjacent_word(first + warp_lane() * kWarp)
                        : reader.is_straight() ? read_mask_word<true, kCompressLoads / 2>(reader)
                                               : read_mask_word<false, 1>(reader);
  const uint32_t through = scan_warp(__popc(bits));
  arguments.words[grid_thread_index()] = {bits, through - __popc(bits)};
  if (warp_lane() == kWarp - 1) arguments.span_starts[span + 1] = through;
}

inline void write_offsets(const CompressArguments& arguments, int64_t block) {
  const DirectedRows& rows = arguments.layout.rows;
  int64_t starts[kCompressRows];
  const auto own_row = [&](int n) {
    return (block * kCompressRows + n) * kBlockThreads + thread_index();
  };
#pragma unroll
  for (int n = 0; n < kCompressRows; ++n) starts[n] = rows.start(lesser(own_row(n), rows.count));
#pragma unroll
  for (int64_t& start : starts) {
    if (start >= lesser(rows.rows.values, arguments.spans * kChunk)) {
      start = arguments.span_starts[arguments.spans];
      continue;
    }
    const MaskWord word = arguments.words[start / kWarp];
    start = arguments.span_starts[start / kChunk] + word.before +
            __popc(word.bits & ((1U << (start % kWarp)) - 1));
  }
#pragma unroll
  for (int n = 0; n < kCompressRows; ++n) {
    if (own_row(n) <= rows.count) arguments.layout.out_offsets.set(own_row(n), starts[n]);
  }
}

/// Item i is feature i % features of the i / features-th chosen place.
template <class Bits, bool kFeatures, bool kStraight, int kAtOnce>
void move_items(const CompressLayout& layout, const SpanReader& reader, const uint16_t* chosen,
                Stretch out, int64_t first, int64_t end) {
#pragma unroll 1
  for (first += warp_lane(); first < end; first += kAtOnce * kWarp) {
    const auto left = static_cast<int>(lesser<int64_t>(end - first, kAtOnce * kWarp));
    const auto place_of = [&](int n) {
      return static_cast<int>(kFeatures ? layout.features.divide(first + n * kWarp)
                                        : first + n * kWarp);
    };
    const auto feature_offset = [&](const RowMemory& memory, int n) -> int64_t {
      if constexpr (!kFeatures)
        return 0;
      else
        return memory.source.feature_offset(first + n * kWarp -
                                            place_of(n) * layout.features.value) *
               sizeof(Bits);
    };
    Bits loaded[kAtOnce] = {};
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n) {
      if (n * kWarp < left)
        loaded[n] = load_global<Bits>(reader.address<kStraight>(chosen[place_of(n)]) +
                                      feature_offset(layout.in, n));
    }
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n) {
      if (n * kWarp < left)
        store_global(out.address + place_of(n) * out.step + feature_offset(layout.out, n),
                     loaded[n]);
    }
  }
}

template <class Bits, bool kFeatures>
__global__ void __launch_bounds__(kBlockThreads, kCompressBlocks)
    move_chosen(const __grid_constant__ CompressArguments arguments) {
  __shared__ uint16_t lists[kBlockThreads / kWarp][kChunk];
  await_previous_kernel();
  if (blockIdx.x >= arguments.moving_blocks)
    return write_offsets(arguments, blockIdx.x - arguments.moving_blocks);
  const int64_t parts = kFeatures ? arguments.parts : 1;
  const int64_t span = grid_thread_index() / kWarp / parts;
  if (span >= arguments.spans) return;
  const CompressLayout& layout = arguments.layout;
  const MaskWord word = arguments.words[span * kWarp + warp_lane()];
  const Stretch out = layout.out.from_place(layout.rows, arguments.span_starts[span], 0);
  const SpanReader reader(layout.rows, layout.in, span);

  uint16_t* chosen = lists[block_warp()];
  uint32_t count = word.before;
  for (uint32_t left = word.bits; left != 0; left &= left - 1)
    chosen[count++] =
        static_cast<uint16_t>(warp_lane() * kWarp + __ffs(static_cast<int>(left)) - 1);
  const int64_t items = __shfl_sync(kWholeWarp, count, kWarp - 1) * layout.features.value;
  __syncwarp();

  const int64_t share = ceil_div(items, parts * kWarp) * kWarp;
  const int64_t first = grid_thread_index() / kWarp % parts * share;
  const int64_t end = lesser(first + share, items);
  constexpr int kAtOnce = kCompressLoads / (kFeatures || sizeof(Bits) > 4 ? 2 : 1);
  reader.is_straight()
      ? move_items<Bits, kFeatures, true, kAtOnce>(layout, reader, chosen, out, first, end)
      : move_items<Bits, kFeatures, false, 1>(layout, reader, chosen, out, first, end);
}

}  // namespace serried::cuda
