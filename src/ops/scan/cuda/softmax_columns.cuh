// Softmax of rows with features. The first kernel finishes rows of up
// to a chunk, and posts the masses of the others. The second reads those again.
#pragma once

#include "ops/scan/cuda/columns.cuh"
#include "ops/scan/cuda/masses.cuh"

namespace serried::cuda {

template <class Panel, class Rule>
class ColumnSoftmax {
 public:
  using Real = typename Rule::Real;
  using Plan = ColumnPlan<Panel, true>;

  struct alignas(kVectorBytes) Storage {
    /// Peaks, then sums, and at last a piece's scale in its first.
    Real segments[Plan::kMostSegments][Panel::kWidth];
    Real peaks[Plan::kMostPieces][Panel::kWidth];
  };

  const ScanArguments& arguments;
  const Panel& panel;
  const Plan& plan;
  Storage& storage;

  void run() const {
    plan.for_own_segments([&](const ColumnPiece& piece, int i) {
      Panel::own(storage.segments[i]) =
          find_peaks(piece.by_lanes ? piece.lane(i) : piece.segment(i));
    });
    __syncthreads();
    join_peaks();
    __syncthreads();
    plan.for_own_segments([&](const ColumnPiece& piece, int i) {
      Panel::own(storage.segments[i]) = add_up(piece.by_lanes ? piece.lane(i) : piece.segment(i),
                                               Panel::own(peaks_of(piece)), piece.is_long());
    });
    finish_short_rows();
    __syncthreads();
    join_sums();
    __syncthreads();
    plan.for_own_segments([&](const ColumnPiece& piece, int i) {
      if (!piece.is_long())
        finish(piece.segment(i), Panel::own(peaks_of(piece)),
               Panel::own(storage.segments[piece.first_segment]));
    });
    const TileExtent finished = defer_long_rows();
    panel.store(finished.begin, finished.begin + finished.length);
    plan.for_own_long_lines(panel, [&](int number, int feature) {
      post_group_masses(look_back(feature), plan.long_pieces.items[number]);
    });
  }

 private:
  using Reals = typename Panel::template Each<Real>;

  /// Whether the storage can hold an exponential, which saves taking it again.
  static constexpr bool kKeepsRaised = !Rule::kLog && kSame<typename Panel::Stored, Real>;

  static Reals find_peaks(Column column) {
    return Panel::template fold<Real>(column, Mass<Real>::none().peak,
                                      [](Real peak, Real x, int /*f*/) { return ::fmax(peak, x); });
  }

  /// The values of a long row stay as they are, since the second kernel may find them in the
  /// output.
  static Reals add_up(Column column, Reals peaks, bool is_long) {
    if constexpr (kKeepsRaised) {
      Reals sums{};
      Panel::template map<Real>(column, [&](Real x, int f) {
        const Real raised = Rule::raise(x - peaks.at[f]);
        sums.at[f] += raised;
        return is_long ? x : raised;
      });
      return sums;
    } else {
      return Panel::template fold<Real>(column, Real{0}, [&](Real sum, Real x, int f) {
        return sum + weight_under_peak(x - peaks.at[f]);
      });
    }
  }

  void finish(Column column, Reals peaks, Reals scales) const {
    Panel::template map<Real>(column, [&](Real x, int f) {
      return Rule::of(arguments.mode)
          .finish(kKeepsRaised ? x : Rule::raise(x - peaks.at[f]), scales.at[f]);
    });
  }

  void finish_short_rows() const {
    plan.for_own_short_rows(arguments.layout.rows, panel.tile(), [&](Column column) {
      const Reals peaks = find_peaks(column);
      const Reals sums = add_up(column, peaks, false);
      finish(column, peaks, Panel::each([&](int f) { return Rule::scale(sums.at[f]); }));
    });
  }

  void join_peaks() const {
    plan.for_own_lines(panel, [&](const ColumnPiece& piece, int feature) {
      Real peak = Mass<Real>::none().peak;
#pragma unroll 4
      for (int i = 0; i < piece.segments; ++i)
        peak = ::fmax(peak, storage.segments[piece.first_segment + i][feature]);
      peaks_of(piece)[feature] = peak;
    });
  }

  void join_sums() const {
    plan.for_own_lines(panel, [&](const ColumnPiece& piece, int feature) {
      const Real sum = sum_of_piece(piece, feature);
      if (piece.is_long()) {
        look_back(feature).post_own(plan.long_pieces.items[piece.long_number].slot(),
                                    {peaks_of(piece)[feature], sum});
      } else {
        storage.segments[piece.first_segment][feature] = Rule::scale(sum);
      }
    });
  }

  [[nodiscard]] Real sum_of_piece(const ColumnPiece& piece, int feature) const {
    const auto sum_of = [&](int i) { return storage.segments[piece.first_segment + i][feature]; };
    return add_chunk_parts(sum_of, piece.segments, piece.by_lanes);
  }

  /// Gives the tile's places, but for the long rows at its ends.
  [[nodiscard]] TileExtent defer_long_rows() const {
    const Tile& tile = panel.tile();
    int begin = 0;
    int end = tile.values;
#pragma unroll 1
    for (int i = 0; i < plan.long_pieces.pushed; ++i) {
      const LongPiece& piece = plan.long_pieces.items[i];
      if (piece.begin > 0 && piece.chunk > 0) continue;
      const int length = tile.clip(piece.row).length;
      if (piece.begin == 0) begin = length;
      if (piece.begin + length == tile.values) end = piece.begin;
      if (thread_index() == kBlockThreads - 1)
        defer(arguments, {{piece.number, tile.first_value + piece.begin, length}, panel.number()});
    }
    return {begin, end - begin};
  }

  [[nodiscard]] Real* peaks_of(const ColumnPiece& piece) const {
    return storage.peaks[&piece - plan.pieces.items];
  }

  [[nodiscard]] LookBack<Mass<Real>> look_back(int feature) const {
    return {arguments, panel.first_feature() + feature};
  }
};

template <class Panel, class Rule>
__global__ void __launch_bounds__(kBlockThreads, column_blocks(Panel::kPlaceBytes))
    softmax_columns(const __grid_constant__ ScanArguments arguments) {
  using Softmax = ColumnSoftmax<Panel, Rule>;
  __shared__ typename Softmax::Plan plan;
  __shared__ typename Softmax::Storage storage;
  with_panel(arguments, plan, kLongestHeldRow,
             [&](const Panel& panel) { Softmax{arguments, panel, plan, storage}.run(); });
}

template <class Panel, class Rule>
__global__ void __launch_bounds__(kBlockThreads, column_blocks(Panel::kPlaceBytes))
    softmax_long_columns(const __grid_constant__ ScanArguments arguments) {
  using Real = typename Rule::Real;
  using Scale = ChunkScale<Rule>;
  alignas(2 * kVectorBytes) __shared__ Scale scales[Panel::kPlaces / kChunk][Panel::kWidth];
  await_previous_kernel();
  for_own_deferred(arguments, [&](const Deferred part) {
    const Panel panel(arguments.layout, part.tile(), part.panel);
    panel.start_load();
    const Extent row = arguments.layout.rows.extent(part.row);
#pragma unroll 1
    for (int job = agreed_warp(); job < chunk_count(part.values) * Panel::kWidth;
         job += kBlockThreads / kWarp) {
      const int chunk = job / Panel::kWidth;
      const int feature = job % Panel::kWidth;
      if (feature >= panel.features()) continue;
      const Scale scale = Scale::of({arguments, panel.first_feature() + feature}, row,
                                    (part.first_value - row.start) / kChunk + chunk);
      if (warp_lane() == 0) scales[chunk][feature] = scale;
    }
    Panel::await_load();
    // Every team has a share of one chunk.
    constexpr int kShare = lesser(Panel::kPlaces / Panel::kTeams, kScanGroup);
#pragma unroll 1
    for (int first = Panel::team() * kShare; first < part.values; first += Panel::kTeams * kShare) {
      const auto own = Panel::own(scales[first / kChunk]);
      Panel::template map<Real>({first, lesser(part.values - first, kShare)}, [&](Real x, int f) {
        return own.at[f](Rule::of(arguments.mode), x);
      });
    }
    panel.store(0, part.values);
    __syncthreads();
  });
}

}  // namespace serried::cuda
