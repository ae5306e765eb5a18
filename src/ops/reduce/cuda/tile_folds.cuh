// Folds the rows of a planned tile, each with as many threads as suit its length. Whatever reduces
// on a GPU gives it a loader for the values, and a sink for the results.
#pragma once

#include "ops/reduce/cuda/fold.cuh"
#include "ops/reduce/tuning.h"
#include "rows/cuda/tile_plan.cuh"

namespace serried::cuda {

/// A block takes 2^shift neighbouring panels of features, from `first` on.
struct Panels {
  int64_t first = 0;
  int shift = 0;
  int64_t features = 1;  ///< Of the whole input.
};

/// A job is one row or piece in one panel. The sink has `store_row(state, row, length, feature)`,
/// and `store_chunk(state, piece, feature)` for rows of several chunks.
template <class PassType, class Sink, class Loader, class Plan>
struct TileFolds {
  static constexpr int kWidth = Loader::kWidth;
  static constexpr int kFeatures = Loader::kFeatures;
  static constexpr bool kPanels = kWidth * kFeatures > 1;
  using Fold = EachFeature<PassType, kFeatures>;
  using State = typename Fold::State;

  Fold fold;
  const Sink& sink;
  const Loader& loader;
  const Plan& plan;
  const Tile& tile;
  Panels panels;

  void fold_pieces() const {
    constexpr int kTeam = lesser(kLanes, kBlockThreads / kWidth);
    for_each_job<kTeam>(plan.piece_count(), [&](int number, int64_t panel, bool real) {
      const Piece piece = plan.piece(number);
      const int length = real ? piece.length : 0;
      const auto read =
          loader.reader(piece.row, piece.extent.start, piece.index, own_feature(panel));
      const int member = thread_index() / kWidth % kTeam;
      // The last chunk of a row may be short enough to go left to right.
      const bool serial = piece.length <= kLanes;
      State state =
          serial ? fold_serial<1>(fold, read, length, piece.index)
                 : fold_lanes<kTeam, Loader::kLoads>(fold, read, length, piece.index, member);
      state = gather_members<kTeam>(state);
      if (!serial) state = halve<kTeam>(fold, state);
      if (!real || thread_index() % kTeam != 0) return;
      const int64_t first = (panel * kWidth + thread_index() / kTeam % kWidth) * kFeatures;
      if (piece.extent.length <= kChunk) return store_row(state, piece.row, length, first);
      for_each_feature(state, first, [&](const auto& own, int64_t feature) {
        sink.store_chunk(own, piece, feature);
      });
    });
  }

  void fold_medium_rows() const {
    constexpr int kTeam = lesser(kMediumTeam, kWarp / kWidth);
    for_each_job<kTeam, Deal::from_last>(
        plan.medium_count(), [&](int number, int64_t panel, bool real) {
          const int i = plan.medium_row(number);
          const int length = real ? loader.extents()[i].length : 0;
          const int member = thread_index() / kWidth % kTeam;
          const State state = halve<kTeam, kWidth>(
              fold, fold_in_turns<kTeam>(row_reader(i, panel), length, member));
          if (real && member == 0) store_row(state, tile.first_row + i, length, own_feature(panel));
        });
  }

  /// Folds the tiny rows, which need no list, and then the listed short ones.
  void fold_short_rows() const {
    const int standing = kPanels ? tile.rows : ceil_div(tile.rows, kWarp) * kWarp;
    constexpr Deal kDeal = kPanels ? Deal::drawn : Deal::from_first;
    const int count = standing + plan.short_rows.size();
    for_each_job<1, kDeal>(count, [&](int number, int64_t panel, bool real) {
      if (kDeal == Deal::drawn) number = count - 1 - number;  // the longer ones first
      const bool listed = number >= standing;
      const int i =
          listed ? plan.short_rows.items[number - standing] : lesser(number, tile.rows - 1);
      const int length = loader.extents()[i].length;
      real = real && (listed || (number < tile.rows && length <= kTinyRow));
      const bool collide = Loader::rows_collide(real ? length : 0);
      if (!real) return;
      const auto read = row_reader(i, panel);
      const State state = collide ? fold_serial<4, true>(fold, read, length, 0,
                                                         length > 0 ? warp_lane() / 2 % 8 : 0)
                                  : fold_short_row(read, length);
      store_row(state, tile.first_row + i, length, own_feature(panel));
    });
  }

 private:
  enum class Deal : unsigned char {
    from_first,
    from_last,  ///< starts with the last warp, which the other jobs reach last
    drawn,      ///< where medium rows keep some warps busy, by those that are free
  };

  static constexpr bool kIsPadded =
      !kPanels && requires { requires kPads<decltype(PassType::reducer)>; };

  template <class Read>
  [[nodiscard]] State fold_short_row(Read read, int length) const {
    if constexpr (kIsPadded) {
      return {fold_padded<1, 1, Loader::kSerialLoads - 1>(fold.pass.reducer, read, length, 0)};
    } else {
      return fold_serial<Loader::kSerialLoads>(fold, read, length, 0);
    }
  }

  /// As fold_lanes(). A thread whose lanes' states would not fit in registers takes half at a time.
  template <int kTeam, class Read>
  [[nodiscard]] State fold_in_turns(Read read, int length, int member) const {
    if constexpr (kIsPadded) {
      return {fold_padded<kLanes / kTeam, kTeam, Loader::kSerialLoads>(fold.pass.reducer, read,
                                                                       length, member)};
    } else if constexpr (kTeam == kMediumTeam ||
                         kLanes / kTeam * sizeof(State) <= kLaneStateBytes) {
      return fold_lanes<kTeam, Loader::kLoads>(fold, read, length, 0, member);
    } else {
      State state;
#pragma unroll 1
      for (int turn = 0; turn < 2; ++turn) {
        const State part = fold_in_turns<2 * kTeam>(read, length, member + turn * kTeam);
        state = turn == 0 ? part : fold.combine(state, part);
      }
      return state;
    }
  }

  /// Deals out jobs to teams of `kTeam * kWidth` threads. Threads that shuffle or meet at barriers
  /// must loop together, so a team with no job left gets job 0 with `real` false.
  template <int kTeam, Deal kDeal = Deal::from_first, class Run>
  void for_each_job(int count, Run run) const {
    constexpr int kTeamThreads = kTeam * kWidth;
    constexpr int kTogether = kTeamThreads > kWarp ? kBlockThreads : kWarp;
    const int shift = kPanels ? panels.shift : 0;
    const int jobs = count << shift;
    const int warp =
        kDeal == Deal::from_last ? kBlockThreads / kWarp - 1 - agreed_warp() : agreed_warp();
    const bool draws = kDeal == Deal::drawn && plan.medium_count() > 0;
    const auto or_drawn = [&](int dealt) {
      if (!draws) return dealt;
      const int drawn = warp_lane() == 0 ? atomicAdd(&plan.dealt, kWarp / kTeamThreads) : 0;
      return __shfl_sync(kWholeWarp, drawn, 0);
    };
#pragma unroll 1
    for (int first = or_drawn(kTogether > kWarp ? 0 : warp * (kWarp / kTeamThreads)); first < jobs;
         first = or_drawn(first + kBlockThreads / kTeamThreads)) {
      const int job = first + thread_index() % kTogether / kTeamThreads;
      const int64_t panel = panels.first + (job & ((1 << shift) - 1));
      const bool real = job < jobs && (!kPanels || panel * kWidth * kFeatures < panels.features);
      run(job < jobs ? job >> shift : 0, panel, real);
    }
  }

  static int64_t own_feature(int64_t panel) {
    // A gathering loader has no registers for what the compiler would work out ahead.
    const int thread = kWidth > 1 && !Loader::kLoadsPackets ? fresh_lane() : thread_index();
    return (panel * kWidth + thread % kWidth) * kFeatures;
  }

  [[nodiscard]] auto row_reader(int i, int64_t panel) const {
    return loader.reader(tile.first_row + i, tile.first_value + loader.extents()[i].begin, 0,
                         own_feature(panel));
  }

  /// A team loads with features side by side. This puts the members of each column side by side.
  template <int kTeam>
  static State gather_members(const State& state) {
    if constexpr (kWidth == 1) {
      return state;
    } else {
      constexpr int kAtOnce = 8;  // words, so that a state of any size fits
      __shared__ uint32_t exchange[kAtOnce][kBlockThreads + kBlockThreads / kWarp];
      const auto padded = [](int thread) { return thread + thread / kWarp; };
      const int within = thread_index() % (kTeam * kWidth);
      const int from = thread_index() - within + within % kTeam * kWidth + within / kTeam;
      constexpr int kWords = sizeof(State) / 4;
      auto words = bit_cast<Words<State>>(state);
#pragma unroll
      for (int first = 0; first < kWords; first += kAtOnce) {
        __syncthreads();
#pragma unroll
        for (int i = first; i < lesser(first + kAtOnce, kWords); ++i)
          exchange[i - first][padded(thread_index())] = words.at[i];
        __syncthreads();
#pragma unroll
        for (int i = first; i < lesser(first + kAtOnce, kWords); ++i)
          words.at[i] = exchange[i - first][padded(from)];
      }
      return bit_cast<State>(words);
    }
  }

  template <class Store>
  void for_each_feature(const State& state, int64_t first, Store store) const {
#pragma unroll
    for (int f = 0; f < kFeatures; ++f) {
      if (!kPanels || first + f < panels.features) store(state.at[f], first + f);
    }
  }

  void store_row(const State& state, int64_t row, int length, int64_t first_feature) const {
    if constexpr (requires { sink.store_packet(state.at, row, length, 0); }) {
      if (first_feature >= panels.features ||
          sink.store_packet(state.at, row, length, first_feature))
        return;
    }
    for_each_feature(state, first_feature, [&](const auto& own, int64_t feature) {
      sink.store_row(own, row, length, feature);
    });
  }
};

/// The largest jobs go first, so that the small ones fill the gaps.
template <class PassType, class Sink, class Loader, class Plan>
void fold_tile(const PassType& pass, const Sink& sink, const Loader& loader, const Plan& plan,
               const Tile& tile, Panels panels) {
  const TileFolds<PassType, Sink, Loader, Plan> folds{{pass}, sink, loader, plan, tile, panels};
  folds.fold_pieces();
  folds.fold_medium_rows();
  folds.fold_short_rows();
}

}  // namespace serried::cuda
