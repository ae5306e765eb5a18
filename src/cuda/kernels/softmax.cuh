// Softmax. The first kernel finishes every row that the chip can hold, and posts the masses of the
// longer ones. The second reads those again.
#pragma once

#include "cuda/kernels/scan_board.cuh"
#include "cuda/kernels/scan_pieces.cuh"

namespace serried::cuda {

/// Joins `count` posted masses from `first` on. The whole warp must call.
template <class Real>
Mass<Real> join_masses(const Board<Mass<Real>>& board, int64_t first, int count) {
  const Mass<Real> own = warp_lane() < count ? board.await(first + warp_lane())
                                             : Mass<Real>{Mass<Real>::least_peak(), 0};
  Real peak = own.peak;
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    peak = greater(peak, __shfl_xor_sync(kWholeWarp, peak, distance));
  Real sum = own.sum_under(peak);
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    sum += __shfl_xor_sync(kWholeWarp, sum, distance);
  return {peak, sum};
}

template <class Real, bool kLog, int kWidth>
class TileSoftmax {
 public:
  TileSoftmax(const ScanArguments& arguments, const PiecePlan& plan, const Tile& tile,
              int64_t first_feature)
      : arguments_(arguments),
        plan_(plan),
        first_feature_(first_feature),
        run_(plan),
        active_(run_.number() / kWarp * kChunk < tile.values),
        own_(Room::at(run_.feature(), run_.number() * kScanGroup)),
        next_end_(Room::at(run_.feature(), run_.next_end(plan))) {}

  /// Leaves the results in the room, unless `stores` is false. The values stay in registers
  /// meanwhile, and the room holds a number for each piece, at its last place.
  void run(bool stores) const {
    __shared__ Real peaks[PiecePlan::kMostLong][kWidth];
    Real values[kScanGroup];
#pragma unroll
    for (int i = 0; i < kScanGroup; ++i) values[i] = own_[i];

    fold_pieces(
        Mass<Real>::least_peak(), [&](int i) { return values[i]; },
        [](Real a, Real b) { return ::fmax(a, b); });
    for_long_pieces([&](const LongPiece& piece, int feature) {
      if (warp_lane() == 0)
        peaks[&piece - plan_.long_pieces.items][feature] = *Room::at(feature, piece.last());
    });
    spread(*next_end_, [&](int i, Real peak) {
      values[i] = kLog ? values[i] - peak : exponential(values[i] - peak);
    });

    fold_pieces(
        0, [&](int i) { return kLog ? exponential(values[i]) : values[i]; },
        [](Real a, Real b) { return a + b; });
    const auto mass_of = [&](const LongPiece& piece, int feature) {
      return Mass<Real>{peaks[&piece - plan_.long_pieces.items][feature],
                        *Room::at(feature, piece.last())};
    };
    for_long_pieces([&](const LongPiece& piece, int feature) {
      board(feature).post(first_slot(piece.row) + piece.chunk, mass_of(piece, feature));
    });
    for (uint32_t left = run_.ends & ~plan_.long_ends[run_.number()]; left != 0; left &= left - 1) {
      Real& sum = own_[__ffs(static_cast<int>(left)) - 1];
      sum = Rule::scale(sum);
    }
    for_long_pieces([&](const LongPiece& piece, int feature) {
      if (piece.row.length > longest_held_row(kWidth)) return post_groups(piece, feature);
      const Mass<Real> row = join_masses(board(feature), first_slot(piece.row),
                                         static_cast<int>(chunk_count(piece.row.length)));
      __syncwarp();
      if (warp_lane() == 0)
        *Room::at(feature, piece.last()) = Rule::scale(mass_of(piece, feature).peak, row);
    });
    if (!stores) return;

    __syncthreads();
    const Real open_scale = *next_end_;
    __syncthreads();
    spread(open_scale, [&](int i, Real scale) { own_[i] = Rule::finish(values[i], scale); });
    __syncthreads();
  }

 private:
  using Room = TileRoom<Real, kWidth>;
  using Rule = SoftmaxRule<Real, kLog>;

  [[nodiscard]] Board<Mass<Real>> board(int feature) const {
    return {arguments_, first_feature_ + feature};
  }

  template <class Visit>
  void for_long_pieces(Visit visit) const {
    for_own_long_pieces<kWidth>(plan_, arguments_.layout.features - first_feature_, visit);
  }

  /// Leaves each piece's total at its last place, in a scan's order. Ends in a barrier.
  template <class Read, class Combine>
  void fold_pieces(Real start, Read read, Combine combine) const {
    __shared__ Real tails[kBlockThreads];
    __shared__ Real totals[kBlockThreads];
    Real running = run_.hand_over(start, active_, tails,
                                  [&](Real state, int i) { return combine(state, read(i)); });
    if (active_) {
#pragma unroll
      for (int i = 0; i < kScanGroup; ++i) {
        running = combine(running, read(i));
        own_[i] = running;
        if (run_.has(run_.breaks, i)) running = start;
      }
    }
    const Real first_segment = own_[run_.first_break()];
    // Only a run in which the piece ends needs its total.
    Run<kWidth> ending = run_;
    if (run_.ends == 0) ending.earlier_segments = 0;
    const Real through =
        combine(ending.join_earlier(start, first_segment, totals, combine), first_segment);
    if (run_.ends != 0) {
      const int end = __ffs(static_cast<int>(run_.ends)) - 1;
      own_[end] = end == run_.first_break() ? through : combine(through, own_[end]);
    }
    __syncthreads();
  }

  /// Calls `use(i, number)` with the number that the piece of each place has in the room. `open` is
  /// that of the piece which ends in a later run.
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

  /// The last chunk of a group joins it for the level above. The second kernel joins the top one.
  void post_groups(const LongPiece& piece, int feature) const {
    int64_t own = piece.chunk;
#pragma unroll 1
    for (ChunkLevel level = ChunkLevel::of(piece.row); !level.is_top();
         level = level.above(), own /= kScanGroup) {
      const auto earlier = static_cast<int>(own % kScanGroup);
      if (earlier + 1 < kScanGroup && own + 1 < level.count) return;
      board(feature).post(level.above().first + own / kScanGroup,
                          join_masses(board(feature), level.first + own - earlier, earlier + 1));
    }
  }

  const ScanArguments& arguments_;
  const PiecePlan& plan_;
  int64_t first_feature_;
  Run<kWidth> run_;
  bool active_;
  Real* own_;
  const Real* next_end_;
};

template <class Element, class Real, bool kLog, int kWidth>
__global__ void __launch_bounds__(kBlockThreads, softmax_blocks(sizeof(Real)))
    softmax_tiles(const __grid_constant__ ScanArguments arguments) {
  __shared__ PiecePlan plan;
  with_tile<Element, Real, kWidth>(arguments, plan, [&](const Tile& tile, int64_t first_feature) {
    // Rows that the chip cannot hold are longer than a tile, and so lie at its ends.
    const LongPiece& piece = plan.long_pieces.items[lesser(warp_lane(), PiecePlan::kMostLong - 1)];
    const bool deferred =
        warp_lane() < plan.long_pieces.size() && piece.row.length > longest_held_row(kWidth);
    const bool leads = deferred && piece.row.start <= tile.first_value;
    const int begin = __reduce_max_sync(kWholeWarp, leads ? piece.begin + piece.length : 0);
    const int end = __reduce_min_sync(kWholeWarp, deferred && !leads ? piece.begin : tile.values);

    TileSoftmax<Real, kLog, kWidth>(arguments, plan, tile, first_feature).run(begin < end);
    if (begin >= end) return;
    TileMover<Real, kWidth>(arguments.layout, arguments.layout.out, tile, first_feature, begin, end)
        .template store<Element>([](Real value) { return value; });
  });
}

/// Takes the tiles from the last to the first, as the last are still in the cache.
template <class Element, class Real, bool kLog, int kWidth>
__global__ void __launch_bounds__(kBlockThreads, scan_blocks(sizeof(Real)))
    softmax_long_rows(const __grid_constant__ ScanArguments arguments) {
  using Mover = TileMover<Real, kWidth>;
  using Rule = SoftmaxRule<Real, kLog>;
  __shared__ Real peaks[kBlockThreads / kWarp];
  __shared__ Real scales[kBlockThreads / kWarp];
  const ScanLayout& layout = arguments.layout;
  const uint32_t block = gridDim.x - 1 - blockIdx.x;
  const int64_t first_feature = int64_t{block % arguments.panels} * kWidth;
  await_previous_kernel();
  const Tile whole = scan_tile(arguments, block / arguments.panels);

  const auto extent_of = [&](int64_t row, bool exists) {
    return exists ? layout.rows.extent(row) : Extent{};
  };
  const Extent before = extent_of(whole.first_row - 1, whole.first_row > 0);
  const Extent last = extent_of(whole.first_row + whole.rows - 1, whole.rows > 0);
#pragma unroll 1
  for (int edge = 0; edge < 2; ++edge) {
    const Extent row = edge == 0 ? before : last;
    const Extent owned = whole.owned(row);
    if (row.length <= longest_held_row(kWidth) || owned.length == 0) continue;
    Tile tile = whole;
    tile.first_row += edge == 0 ? 0 : whole.rows;
    tile.rows = 0;
    tile.first_value = row.start + owned.start;
    tile.values = static_cast<int>(lesser<int64_t>(owned.length, TileRoom<Real, kWidth>::kPlaces));
    Mover(layout, layout.in, tile, first_feature, 0, tile.values).template load<Element>();

    const int64_t feature = first_feature + block_warp() % kWidth;
    if (Mover::own_span() * kChunk < tile.values && feature < layout.features) {
      const Board<Mass<Real>> board(arguments, feature);
      const int64_t slot = first_slot(row) + owned.start / kChunk + Mover::own_span();
      const auto seen = board.look(slot);
      ChunkLevel level = ChunkLevel::of(row);
      while (!level.is_top()) level = level.above();
      const Mass<Real> mass = join_masses(board, level.first, static_cast<int>(level.count));
      const Real peak = board.await(slot, seen).peak;
      if (warp_lane() == 0) {
        peaks[block_warp()] = peak;
        scales[block_warp()] = Rule::scale(peak, mass);
      }
    }
    __syncthreads();
    const Real peak = peaks[Mover::own_span() * kWidth + Mover::own_feature()];
    const Real scale = scales[Mover::own_span() * kWidth + Mover::own_feature()];
    Mover(layout, layout.out, tile, first_feature, 0, tile.values)
        .template store<Element>([&](Real value) {
          return Rule::finish(kLog ? value - peak : exponential(value - peak), scale);
        });
    __syncthreads();
  }
}

}  // namespace serried::cuda
