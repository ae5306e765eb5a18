// Softmax. The first kernel finishes every row that the chip can hold, and posts the masses of the
// others: those that are too long, and those whose last tile has not started. The second reads
// those again.
#pragma once

#include "ops/scan/cuda/masses.cuh"
#include "ops/scan/cuda/pieces.cuh"
#include "ops/scan/tuning.h"

namespace serried::cuda {

template <bool kWithLevels, class Pieces, class Visit>
void for_long_pieces(const Pieces& pieces, Visit visit) {
  pieces.each([&](const LongPiece& piece, int feature, const auto& look_back) {
    if (has_levels(piece.row) == kWithLevels) visit(piece, feature, look_back);
  });
}

/// For rows that have levels, posts the masses of their chunks, a warp for each, and of their
/// groups.
template <class Real, int kWidth>
void weigh_vast_rows(const OwnLongPieces<Mass<Real>, kWidth>& pieces) {
  using Storage = TileStorage<Real, kWidth>;
  for_long_pieces<true>(pieces, [](const LongPiece& piece, int feature, const auto& look_back) {
    const Real* own = Storage::at(feature, piece.begin + warp_lane());
    const int left = piece.length - warp_lane();
    const auto value = [&](int i) {
      return i * kWarp < left ? own[i * Storage::kPitch] : -infinity<Real>();
    };
    Real peak = Mass<Real>::none().peak;
#pragma unroll
    for (int i = 0; i < kScanGroup; ++i) peak = ::fmax(peak, value(i));
    peak = join_warp(peak, greater<Real>);
    Real sum = 0;
#pragma unroll 8
    for (int i = 0; i < kScanGroup; ++i) sum += weight_under_peak(value(i) - peak);
    look_back.post(piece.slot(), {peak, join_warp(sum, [](Real a, Real b) { return a + b; })});
  });
  for_long_pieces<true>(pieces, [](const LongPiece& piece, int /*feature*/, const auto& look_back) {
    post_group_masses(look_back, piece);
  });
}

template <class Rule, int kWidth>
class TileSoftmax {
 public:
  using Real = typename Rule::Real;

  TileSoftmax(const ScanArguments& arguments, const PiecePlan& plan, const Tile& tile)
      : plan_(plan),
        tile_(tile),
        long_pieces_{arguments, plan},
        run_(plan),
        active_(run_.number() / kWarp * kChunk < tile.values),
        own_(Storage::at(run_.feature(), run_.number() * kScanGroup)),
        next_end_(Storage::at(run_.feature(), run_.next_end(plan))) {}

  /// Leaves the results in the storage. Gives the place from which on it
  /// has deferred them to the second kernel. Meanwhile the values stay in registers, and the
  /// storage holds a number for each piece, at its last place.
  [[nodiscard]] int run() const {
    __shared__ Real peaks[PiecePlan::kMostLong][kWidth];
    __shared__ int given_up;  // a piece of the tile's last row
    if (thread_index() == 0) given_up = PiecePlan::kMostLong;
    Real values[kScanGroup];
#pragma unroll
    for (int i = 0; i < kScanGroup; ++i) values[i] = own_[i];

    fold_pieces(
        Mass<Real>::none().peak, [&](int i) { return values[i]; },
        [](Real a, Real b) { return ::fmax(a, b); });
    for_long_pieces<false>(
        long_pieces_, [&](const LongPiece& piece, int feature, const auto& /*look_back*/) {
          if (warp_lane() == 0)
            peaks[&piece - plan_.long_pieces.items][feature] = *Storage::at(feature, piece.last());
        });
    spread(*next_end_, [&](int i, Real peak) { values[i] = Rule::raise(values[i] - peak); });

    fold_pieces(
        0, [&](int i) { return Rule::weight(values[i]); }, [](Real a, Real b) { return a + b; });
    const auto mass_of = [&](const LongPiece& piece, int feature) {
      return Mass<Real>{peaks[&piece - plan_.long_pieces.items][feature],
                        *Storage::at(feature, piece.last())};
    };
    for_long_pieces<false>(long_pieces_,
                           [&](const LongPiece& piece, int feature, const auto& look_back) {
                             look_back.post(piece.slot(), mass_of(piece, feature));
                           });
    for (uint32_t left = run_.ends & ~plan_.long_ends[run_.number()]; left != 0; left &= left - 1) {
      Real& sum = own_[__ffs(static_cast<int>(left)) - 1];
      sum = Rule::scale(sum);
    }
    for_long_pieces<false>(
        long_pieces_, [&](const LongPiece& piece, int feature, const auto& look_back) {
          const auto seen = look_at_masses(look_back, first_slot(piece.row),
                                           static_cast<int>(chunk_count(piece.row.length)));
          if (!may_wait_for_row(piece)) {
            if (warp_lane() == 0)
              atomicMin(&given_up, static_cast<int>(&piece - plan_.long_pieces.items));
            return;
          }
          const Mass<Real> row = join_seen_masses(look_back, first_slot(piece.row), seen);
          __syncwarp();
          if (warp_lane() == 0)
            *Storage::at(feature, piece.last()) = Rule::scale(mass_of(piece, feature).peak, row);
        });

    __syncthreads();
    const Real open_scale = *next_end_;
    __syncthreads();
    const Rule rule = Rule::of(long_pieces_.arguments.mode);
    spread(open_scale, [&](int i, Real scale) { own_[i] = rule.finish(values[i], scale); });
    const int left_piece = given_up;
    __syncthreads();
    return left_piece < PiecePlan::kMostLong ? defer_row(plan_.long_pieces.items[left_piece])
                                             : tile_.values;
  }

 private:
  using Storage = TileStorage<Real, kWidth>;

  /// Whether every tile of the piece's row has started. One that has not might be waiting for this
  /// block to end. The whole warp must call.
  [[nodiscard]] bool may_wait_for_row(const LongPiece& piece) const {
    if (piece.row.start + piece.row.length <= tile_.first_value + tile_.values) return true;
    const ScanArguments& arguments = long_pieces_.arguments;
    const int64_t started = *static_cast<volatile uint32_t*>(&arguments.counters->tickets);
    const int64_t last_chunk = piece.row.start + (piece.row.length - 1) / kChunk * kChunk;
    return __all_sync(kWholeWarp,
                      arguments.waits_ahead && arguments.tiling.position(piece.number, last_chunk) <
                                                   started * arguments.tiling.size);
  }

  /// Leaves the piece's row, which runs to the tile's end, to the second kernel. Gives its first
  /// place.
  [[nodiscard]] int defer_row(const LongPiece& piece) const {
    const int begin = tile_.clip(piece.row).begin;
    if (thread_index() == 0) {
      defer(long_pieces_.arguments,
            {{piece.number, tile_.first_value + begin, tile_.values - begin}, 0});
    }
    return begin;
  }

  /// Leaves each piece's total at its last place. Ends in a barrier.
  template <class Read, class Combine>
  void fold_pieces(Real start, Read read, Combine combine) const {
    __shared__ Real tails[kBlockThreads];
    __shared__ Real totals[kBlockThreads];
    Real running = run_.hand_over(start, active_, tails,
                                  [&](Real state, int i) { return combine(state, read(i)); });
    if (active_ && run_.is_aligned()) {
#pragma unroll
      for (int i = 0; i < kScanGroup; ++i) running = combine(running, read(i));
      own_[kScanGroup - 1] = running;
    } else if (active_) {
#pragma unroll
      for (int i = 0; i < kScanGroup; ++i) {
        running = combine(running, read(i));
        own_[i] = running;
        if (run_.has(run_.breaks, i)) running = start;
      }
    }
    totals[thread_index()] = own_[run_.first_break()];
    __syncthreads();

    // Where a piece ends, its last segment is joined to all before it, of which this run's first
    // may be one. For many of those, the warp works together.
    const int end = __ffs(static_cast<int>(run_.ends)) - 1;
    const int own_too = end > run_.first_break() ? 1 : 0;
    const int earlier = end >= 0 ? run_.earlier_segments + own_too : 0;
    Real before =
        run_.join_earlier(start, totals + own_too, earlier <= kFewSegments ? earlier : 0, combine);
    for (unsigned left = __ballot_sync(kWholeWarp, earlier > kFewSegments); left != 0;
         left &= left - 1) {
      const int lane = __ffs(static_cast<int>(left)) - 1;
      const int count = __shfl_sync(kWholeWarp, earlier, lane);
      const int first = __shfl_sync(kWholeWarp, thread_index() + own_too - earlier, lane);
      const Real joined =
          join_warp(warp_lane() < count ? totals[first + warp_lane()] : start, combine);
      if (lane == warp_lane()) before = joined;
    }
    if (end >= 0) own_[end] = combine(before, own_[end]);
    __syncthreads();
  }

  /// Calls `use(i, number)` with the number that the piece of each place has in the storage. `open`
  /// is that of the piece which ends in a later run.
  template <class Use>
  void spread(Real open, Use use) const {
    if (!active_) return;
#pragma unroll
    for (int i = kScanGroup - 1; i >= 0; --i) {
      const Real here = own_[i];
      if (run_.has(run_.ends, i)) open = here;
      use(i, open);
    }
  }

  const PiecePlan& plan_;
  const Tile& tile_;
  OwnLongPieces<Mass<Real>, kWidth> long_pieces_;
  Run<kWidth> run_;
  bool active_;
  Real* own_;
  const Real* next_end_;
};

template <class In, class Rule, class Out, int kWidth, bool kPacked>
__global__ void __launch_bounds__(kBlockThreads, softmax_blocks(sizeof(typename Rule::Real)))
    softmax_tiles(const __grid_constant__ ScanArguments arguments) {
  using Real = typename Rule::Real;
  __shared__ PiecePlan plan;
  with_tile<In, Real, kWidth, kPacked>(arguments, plan, [&](const Tile& tile) {
    // Rows that the chip cannot hold are longer than a tile, and so lie at its ends.
    const LongPiece& piece = plan.long_pieces.items[lesser(warp_lane(), PiecePlan::kMostLong - 1)];
    const bool deferred = warp_lane() < plan.long_count() && has_levels(piece.row);
    const bool leads = deferred && piece.row.start <= tile.first_value;
    const int begin = __reduce_max_sync(kWholeWarp, leads ? piece.begin + piece.length : 0);
    int end = __reduce_min_sync(kWholeWarp, deferred && !leads ? piece.begin : tile.values);

    if (block_warp() == kBlockThreads / kWarp - 1 && deferred &&
        (piece.begin == 0 || piece.chunk == 0)) {
      defer(arguments, {{piece.number, tile.first_value + piece.begin,
                         leads ? begin : tile.values - piece.begin},
                        0});
    }
    if (__any_sync(kWholeWarp, deferred)) weigh_vast_rows<Real, kWidth>({arguments, plan});
    if (begin < end) {
      const TileSoftmax<Rule, kWidth> softmax(arguments, plan, tile);
      end = lesser(end, softmax.run());
    }
    if (begin < end) store_tile<Out, Real, kWidth, kPacked>(arguments.layout, tile, begin, end);
  });
}

template <class In, class Rule, class Out, int kWidth, bool kPacked>
__global__ void __launch_bounds__(kBlockThreads, scan_blocks(sizeof(typename Rule::Real)))
    softmax_long_rows(const __grid_constant__ ScanArguments arguments) {
  using Real = typename Rule::Real;
  using Mover = TileMover<Real, kWidth, kPacked>;
  __shared__ ChunkScale<Rule> scales[kBlockThreads / kWarp];
  const ScanLayout& layout = arguments.layout;
  await_previous_kernel();
  for_own_deferred(arguments, [&](const Deferred part) {
    const Extent row = layout.rows.extent(part.row);
    const Tile tile = part.tile();
    Mover(layout, layout.in, tile, 0, tile.values).template load<In>();

    const int feature = block_warp() % kWidth;
    const int64_t chunk = (tile.first_value - row.start) / kChunk + Mover::own_chunk();
    if (Mover::own_chunk() * kChunk < tile.values && chunk < chunk_count(row.length)) {
      const auto own = ChunkScale<Rule>::of({arguments, feature}, row, chunk);
      if (warp_lane() == 0) scales[block_warp()] = own;
    }
    __syncthreads();
    const auto scale = scales[Mover::own_chunk() * kWidth + Mover::own_feature()];
    __syncthreads();
    Mover(layout, layout.out, tile, 0, tile.values).template store<Out>([&](Real value) {
      return scale(Rule::of(arguments.mode), value);
    });
  });
}

}  // namespace serried::cuda
