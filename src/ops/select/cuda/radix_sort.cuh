// Sorts the long lines, up to a byte of the key at a time. A ticket is a tile. Three kernels work
// out where each tile's digits go, by spans of tiles. A fourth moves the keys. It takes tiles in
// order, so that their writes fill cache lines together. No block waits for another.
#pragma once

#include "ops/select/cuda/levels.cuh"
#include "ops/select/tuning.h"
#include "runtime/cuda/block.cuh"

namespace serried::cuda {

/// One line in one pass.
template <class Bits, bool kWalked>
struct RadixPass {
  static constexpr int kItems = radix_items(sizeof(Bits));
  static constexpr int kTile = radix_tile(sizeof(Bits));

  Line<Bits> line;
  Keys<Bits, kWalked> from;
  const uint32_t* from_indices = nullptr;  ///< Null in the first pass.
  Bits* to_keys = nullptr;                 ///< Null in the last.
  uint32_t* to_indices = nullptr;
  int shift;
  uint32_t digit_mask;

  RadixPass(const SelectArguments& arguments, int64_t index, int pass)
      : line(arguments.selection.line<Bits>(index)),
        from{line, arguments.selection.rule},
        shift(arguments.radix.digit_bits * pass),
        digit_mask((1U << arguments.radix.digit_bits) - 1) {
    const RadixScratch& scratch = arguments.radix;
    const int64_t start = lesser(
        arguments.selection.line_start(index),
        arguments.selection.source.rows.values * arguments.selection.features.value - line.length);
    const auto keys = [&](int side) {
      return scratch.keys[side] != nullptr ? static_cast<Bits*>(scratch.keys[side]) + start
                                           : reinterpret_cast<Bits*>(line.values);
    };
    // The last pass reads side 0, and so never the output.
    const int written = (scratch.passes - pass) % 2;
    if (pass > 0) {
      from = Keys<Bits, kWalked>::stored(keys(1 - written), line.length);
      from_indices = scratch.indices[1 - written] + start;
    }
    if (pass + 1 < scratch.passes) {
      to_keys = keys(written);
      to_indices = scratch.indices[written] + start;
    }
  }

  [[nodiscard]] uint32_t digit(KeyOf<Bits> key) const {
    return static_cast<uint32_t>(key >> shift) & digit_mask;
  }
};

/// Where the thread's digit of a tile starts: first within its span, and then within its line.
inline uint32_t& tile_start(const RadixScratch& scratch, Listed entry, uint32_t tile) {
  return as_global(
      scratch.tile_starts)[(int64_t{entry.first_ticket} + tile) * kRadixDigits + thread_index()];
}

template <class Bits, bool kWalked>
__global__ __launch_bounds__(kBlockThreads, kResidentSortThreads / kBlockThreads) void count_digits(
    const __grid_constant__ SelectArguments arguments, int pass_number) {
  using Pass = RadixPass<Bits, kWalked>;
  __shared__ uint32_t counts[kRadixDigits];
  await_previous_kernel();
  const LineList& list = arguments.lists[kLongLines];
  const TicketSpan span(list);
  uint32_t* span_end = arguments.radix.span_ends + blockIdx.x * kRadixDigits;
  span_end[thread_index()] = 0;  // unless a line goes on in the next span
  for_each_listed_line(
      list, span.first, span.end, [&](int64_t at, Listed entry, uint32_t from, uint32_t to) {
        const Pass pass(arguments, entry.line, pass_number);
        counts[thread_index()] = 0;
#pragma unroll 1
        for (uint32_t tile = from; tile < to; ++tile) {
          constexpr int kLoads = Pass::kTile / kBlockThreads;
          const uint32_t first = tile * Pass::kTile + thread_index();
          Bits loaded[kLoads];
#pragma unroll
          for (int i = 0; i < kLoads; ++i) loaded[i] = pass.from.load(first + i * kBlockThreads);
          tile_start(arguments.radix, entry, tile) = counts[thread_index()];
          __syncthreads();
#pragma unroll
          for (int i = 0; i < kLoads; ++i) {
            if (first + i * kBlockThreads < pass.line.length)
              atomicAdd(&counts[pass.digit(pass.from.rule.key(loaded[i]))], 1U);
          }
          __syncthreads();
        }
        uint32_t* kept =
            to == entry.tickets ? arguments.radix.line_ends + at * kRadixDigits : span_end;
        kept[thread_index()] = counts[thread_index()];
      });
}

/// Turns `span_ends` into the sums of those before. A block takes kSummedDigits digits, a thread
/// some spans.
__global__ void sum_span_ends(RadixScratch scratch, int spans) {
  constexpr int kParts = kBlockThreads / kSummedDigits;
  constexpr int kEach = kMostRadixSpans / kParts;
  __shared__ uint32_t sums[kBlockThreads];
  await_previous_kernel();
  const int digit = thread_index() % kSummedDigits;
  const int first = thread_index() / kSummedDigits * kEach;
  uint32_t* own = scratch.span_ends + first * kRadixDigits + blockIdx.x * kSummedDigits + digit;
  uint32_t counts[kEach];
  uint32_t sum = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) counts[i] = first + i < spans ? own[i * kRadixDigits] : 0;
#pragma unroll
  for (const uint32_t count : counts) sum += count;
  sums[thread_index()] = sum;
  __syncthreads();
  sum = 0;
  for (int earlier = digit; earlier < thread_index(); earlier += kSummedDigits)
    sum += sums[earlier];
#pragma unroll
  for (int i = 0; i < kEach; sum += counts[i++]) {
    if (first + i < spans) own[i * kRadixDigits] = sum;
  }
}

/// Where this block's keys of the thread's digit start in a line.
inline uint32_t digit_start(const RadixScratch& scratch, const TicketSpan& span, int64_t at,
                            Listed entry) {
  const auto length = static_cast<uint32_t>(span.length);
  const auto sum_before = [&](uint32_t block) {
    return scratch.span_ends[lesser(block, gridDim.x - 1) * kRadixDigits + thread_index()];
  };
  const uint32_t outside = sum_before(entry.first_ticket / length);
  const uint32_t before = sum_before(blockIdx.x) - outside;
  const uint32_t all = sum_before((entry.first_ticket + entry.tickets - 1) / length) - outside +
                       scratch.line_ends[at * kRadixDigits + thread_index()];
  return static_cast<uint32_t>(scan_block(all).through_own) - all + before;
}

__global__ void find_digit_starts(const __grid_constant__ SelectArguments arguments) {
  await_previous_kernel();
  if (grid_thread_index() == 0) *arguments.radix.next_ticket = 0;
  const LineList& list = arguments.lists[kLongLines];
  const TicketSpan span(list);
  for_each_listed_line(list, span.first, span.end,
                       [&](int64_t at, Listed entry, uint32_t from, uint32_t to) {
                         const uint32_t start = digit_start(arguments.radix, span, at, entry);
                         // An atomic needs no answer, so all of these are under way at once.
                         for (uint32_t tile = from; tile < to; ++tile)
                           atomicAdd(&tile_start(arguments.radix, entry, tile), start);
                       });
}

/// The lanes that have the same digit.
inline uint32_t peers_of(uint32_t digit) {
  uint32_t peers = kWholeWarp;
#pragma unroll
  for (uint32_t bit = 1; bit < kRadixDigits; bit *= 2) {
    const bool set = (digit & bit) != 0;
    const uint32_t voted = __ballot_sync(kWholeWarp, set);
    peers &= set ? voted : ~voted;
  }
  return peers;
}

/// Sorts a tile by digit in shared memory, and writes each digit's keys from its `next` place on.
template <class Bits, bool kWalked>
void scatter_tile(const Selection& selection, const RadixPass<Bits, kWalked>& described,
                  uint32_t tile, uint32_t next) {
  using Pass = RadixPass<Bits, kWalked>;
  using Key = KeyOf<Bits>;
  auto& [staged_keys, staged_indices, counts, shifts] = dynamic_storage<RadixStorage<Bits>>();

  // Each phase reads what it needs of the description, so that the rest takes no registers.
  Pass pass = described;

  // Each warp has its own stretch, so that ranks follow the order of the line. Places past its end
  // have the highest digit, and so stay last.
  const uint32_t first = tile * Pass::kTile + block_warp() * Pass::kItems * kWarp + warp_lane();
  Key keys[Pass::kItems];
#pragma unroll
  for (int i = 0; i < Pass::kItems; ++i) keys[i] = pass.from.load(first + i * kWarp);
  const uint32_t ahead = tile * Pass::kTile + thread_index() * kWarp;
  if (pass.from_indices != nullptr && thread_index() < Pass::kTile / kWarp &&
      ahead < pass.line.length)
    prefetch(pass.from_indices + ahead);
  uint16_t* own_counts = counts[block_warp()];
#pragma unroll
  for (int digit = warp_lane(); digit < kRadixDigits; digit += kWarp) own_counts[digit] = 0;
  __syncwarp();

  uint32_t places[Pass::kItems];
#pragma unroll
  for (int i = 0; i < Pass::kItems; ++i) {
    const uint32_t index = first + i * kWarp;
    keys[i] = pass.from.ranked(index, static_cast<Bits>(keys[i]), pass.from.absence(index)).key;
    const uint32_t digit = pass.digit(keys[i]);
    const uint32_t peers = peers_of(digit);
    places[i] = own_counts[digit] + __popc(peers << (kWarp - 1 - warp_lane())) - 1;
    __syncwarp();
    if (peers >> warp_lane() == 1) own_counts[digit] = places[i] + 1;
    __syncwarp();
  }
  __syncthreads();

  constexpr int kWarps = kLargeBlockThreads / kWarp;
  const bool has_digit = thread_index() < kRadixDigits;
  uint32_t count = 0;
  if (has_digit) {
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) count += counts[warp][thread_index()];
  }
  uint32_t start = static_cast<uint32_t>(scan_block<kLargeBlockThreads>(count).through_own) - count;
  if (has_digit) {
    shifts[thread_index()] = next - start;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const uint32_t own = counts[warp][thread_index()];
      counts[warp][thread_index()] = start;
      start += own;
    }
  }
  __syncthreads();

  pass = described;
#pragma unroll
  for (int i = 0; i < Pass::kItems; ++i) {
    places[i] += own_counts[pass.digit(keys[i])];
    staged_keys[places[i]] = static_cast<Bits>(keys[i]);
  }
  uint32_t indices[Pass::kItems];
#pragma unroll
  for (int i = 0; i < Pass::kItems; ++i) {
    indices[i] = first + i * kWarp;
    if (pass.from_indices != nullptr && indices[i] < pass.line.length)
      indices[i] = as_global(pass.from_indices)[indices[i]];
  }
#pragma unroll
  for (int i = 0; i < Pass::kItems; ++i) staged_indices[places[i]] = indices[i];
  __syncthreads();

  pass = described;
  // Lines that overlap, by bad offsets, change each other's keys between counting and moving.
  const uint32_t size = lesser(pass.line.length - tile * Pass::kTile, uint32_t{Pass::kTile});
#pragma unroll 4
  for (uint32_t at = thread_index(); at < size; at += kLargeBlockThreads) {
    const Ranked<Key> entry{staged_indices[at], staged_keys[at]};
    const uint32_t place = at + shifts[pass.digit(entry.key)];
    if (pass.to_keys == nullptr) {
      if (place < pass.line.k && entry.index < pass.line.length)
        selection.emit<kWalked>(pass.line, place, entry);
    } else if (place < pass.line.length) {
      as_global(pass.to_keys)[place] = static_cast<Bits>(entry.key);
      as_global(pass.to_indices)[place] = static_cast<uint32_t>(entry.index);
    }
  }
}

template <class Bits, bool kWalked>
__global__ __launch_bounds__(
    kLargeBlockThreads,
    kResidentSortThreads /
        kLargeBlockThreads) void scatter_digits(const __grid_constant__ SelectArguments arguments,
                                                int pass_number) {
  using Pass = RadixPass<Bits, kWalked>;
  await_previous_kernel();
  const LineList& list = arguments.lists[kLongLines];
  const int64_t tickets = list.tickets();
  alignas(Pass) __shared__ char described[sizeof(Pass)];
  const Pass& pass = *reinterpret_cast<const Pass*>(described);
  __shared__ Listed line;  // the line that `pass` describes
  __shared__ uint32_t shared_ticket;
  if (thread_index() == 0) line = {};
#pragma unroll 1
  while (true) {
    // Taking the ticket any earlier would put neighbouring tiles further apart in time.
    if (thread_index() == 0) shared_ticket = atomicAdd(arguments.radix.next_ticket, 1U);
    __syncthreads();
    const uint32_t ticket = shared_ticket;
    if (ticket >= tickets) return;

    const auto in_line = [&] { return ticket - line.first_ticket < line.tickets; };
    if (!in_line()) {
      __syncthreads();
      if (block_warp() == 0) {
        for_each_listed_line(
            list, ticket, ticket + 1L, [&](int64_t, Listed entry, uint32_t, uint32_t) {
              if (warp_lane() != 0) return;
              *reinterpret_cast<Pass*>(described) = Pass(arguments, entry.line, pass_number);
              line = entry;
            });
      }
      __syncthreads();
      if (!in_line()) continue;
    }
    const uint32_t start =
        thread_index() < kRadixDigits ? tile_start(arguments.radix, {}, ticket) : 0;
    scatter_tile(arguments.selection, pass, ticket - line.first_ticket, start);
  }
}

}  // namespace serried::cuda
