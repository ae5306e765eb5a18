// Takes a running sum again where plain floats may have overflowed, from the input to the output.
// That is rare, and so one small loop serves all kernels.
#pragma once

#include "ops/scan/cuda/look_back.cuh"
#include "ops/scan/unbounded_sum.h"

namespace serried::cuda {

/// A barrier, which also says whether every thread's sums were harmless.
template <bool kChecks>
bool all_harmless(bool harmless) {
  if constexpr (kChecks) return __syncthreads_and(harmless);
  __syncthreads();
  return true;
}

/// Gives the total of up to a chunk of values, which a team of `lanes` takes a segment to a lane.
/// Unless `levels` is negative, it also writes the results, with so many carries. `find(memory,
/// place)` leads to an element, and if `is_straight` to the next. The whole warp must call.
template <class In, class Sum, class Out, class Find, class State = typename Sum::State>
State rescan(const ScanLayout& layout, bool exclusive, Find find, bool is_straight, int length,
             int lanes, const State* carries, int levels) {
  const int lane = warp_lane() & (lanes - 1);
  const int passes = levels < 0 ? 1 : 2;
  State total = Sum::identity();
#pragma unroll 1
  for (int begin = lane * kScanGroup; __any_sync(kWholeWarp, begin < length);
       begin += lanes * kScanGroup) {
    State before = total;
#pragma unroll 1
    for (int pass = 0; pass < passes; ++pass) {
      State running = Sum::identity();
      Stretch from{};
      Stretch to{};
#pragma unroll 1
      for (int i = begin; i < lesser(begin + kScanGroup, length); ++i) {
#pragma unroll 1
        for (int end = 0; end < (i == begin || !is_straight ? 2 : 0); ++end) {
          from = to;
          to = find(end == 0 ? layout.in : layout.out, i);
        }
        const State earlier = running;
        running =
            Sum::step(running, convert<typename Sum::Value>(load_global<In>(from.address)), 0);
        if (pass == 1) {
          const auto result = Sum::result(exclusive ? earlier : running, before, carries, levels);
          store_global(to.address, convert<Out>(result));
        }
        from.address += from.step;
        to.address += to.step;
      }
      meet_again();
#pragma unroll 1
      for (int other = 0; pass == 0 && other < lanes; ++other) {
        if (other == lane) before = total;
        total = Sum::combine(total, shuffle(running, warp_lane() - lane + other));
      }
    }
  }
  return total;
}

/// Plain totals are posted whatever they are. One that is not finite says that its block will post
/// it again, in words that follow theirs.
template <class Sum>
class UnboundedLookBack {
 public:
  using State = typename Sum::State;
  using Seen = bool;
  static constexpr bool kIsRare = true;

  UnboundedLookBack(const ScanArguments& arguments, int64_t feature)
      : plain_(arguments, feature),
        again_(arguments, feature, arguments.word_count / kUnboundedWordsFactor) {}

  void post(int64_t slot, const State& total) const { again_.post(slot, total); }
  static Seen look(int64_t /*slot*/, bool wants, const State& /*otherwise*/) { return wants; }

  /// The block has waited for the plain total before.
  [[nodiscard]] State await(int64_t slot, bool wants) const {
    const auto total = plain_.look(slot, wants, 0).value();
    return again_.await(slot, again_.look(slot, !Sum::is_finite(total), Sum::of(total)));
  }

 private:
  LookBack<typename Sum::Value> plain_;
  LookBack<State> again_;
};

/// Does all of a tile's work for `features` from `first_feature` on, after the plain scan has
/// posted its totals and stored nothing. Inlined, it would take registers from that.
template <class In, class Real, class Out, bool kPacked>
__attribute__((noinline)) void rescan_tile(const ScanArguments& arguments, Tile tile,
                                           const LongPiece* pieces, int piece_count,
                                           int64_t first_feature, int features) {
  using Sum = UnboundedSum<Real>;
  constexpr int kTeams = kWarp / kRescanLanes;
  constexpr int kWarps = kBlockThreads / kWarp;
  const ScanLayout& layout = arguments.layout;
  const DirectedRows& rows = layout.rows;
  auto kept = Sum::identity();  // Each lane keeps the total of one of its warp's chunks.
  const int long_jobs = piece_count * features;
  // First every chunk's total is posted, then come the chunks' results, and last the short rows.
#pragma unroll 1
  for (int pass = 0; pass < 2; ++pass) {
#pragma unroll 1
    for (int job = agreed_warp(); job < long_jobs + pass * ceil_div(tile.rows * features, kTeams);
         job += kWarps) {
      const bool is_long = job < long_jobs;
      const int line = is_long ? job : (job - long_jobs) * kTeams + warp_lane() / kRescanLanes;
      const int i = line / features;
      const int64_t feature = first_feature + line % features;
      LongPiece piece = is_long ? pieces[i] : LongPiece{tile.first_row + i, {}, 0, 0, 0};
      if (!is_long && i < tile.rows) {
        piece.row = rows.extent(piece.number);
        if (piece.row.length <= kChunk) piece.length = static_cast<int>(piece.row.length);
      }
      typename Sum::State carries[kChunkLevels];
      if (pass == 1 && is_long) {
        find_carries<Sum>(UnboundedLookBack<Sum>(arguments, feature), piece, Sum::identity(),
                          shuffle(kept, job / kWarps), carries);
      }
      const auto find = [&](const RowMemory& memory, int place) {
        const int64_t index = int64_t{piece.chunk} * kChunk + place;
        return kPacked ? memory.from_place(rows, piece.row.start + index, feature)
                       : memory.from_index(rows, piece.number, piece.row, index, feature);
      };
      const bool is_straight =
          kPacked || (piece.length > 0 && layout.in.is_straight(rows, piece.number) &&
                      layout.out.is_straight(rows, piece.number));
      const auto total = rescan<In, Sum, Out>(layout, arguments.mode.exclusive, find, is_straight,
                                              piece.length, is_long ? kWarp : kRescanLanes, carries,
                                              pass == 0 ? -1 : levels_before(piece.chunk));
      if (pass == 1) continue;
      UnboundedLookBack<Sum>(arguments, feature).post(piece.slot(), total);
      if (warp_lane() == job / kWarps) kept = total;
    }
  }
}

}  // namespace serried::cuda
