// One thread's line of a custom update, and a team's fold of what its lines contribute.
#pragma once

#include "cuda/kernels/global.cuh"
#include "cuda/kernels/warp.cuh"
#include "rules/update_body.h"

namespace serried::cuda {

/// How many of a body's elements a thread takes at once, if each of its loads fills at least
/// `least_bytes` of the registers.
template <class Body>
constexpr int elements_at_once(int least_bytes) {
  int bytes = 0;
  Body::each_operand([&]<class Operand>(Operand) {
    if (Operand::kLoaded) bytes += greater<int>(sizeof(typename Operand::Stored), least_bytes);
  });
  int elements = Body::kIsLong ? kLongCodeElements : kUpdateMostElements;
  while (elements > 1 && elements * bytes > 4 * kUpdateLoadedWords) elements /= 2;
  return elements;
}

template <int kCount>
struct Tracks {
  int64_t at[kCount];
};

/// The lanes of a reduction (rules/order.h) that one thread runs: 1, 4 or 8, which take its items
/// in turn. They rotate, so that the next is always in the same register. That leaves the pairs of
/// the halving tree as they are, and sums and extremes do not care which of a pair comes first.
template <class Reduce>
struct OwnLanes {
  using Reducer = typename Reduce::Reducer;
  using State = typename Reducer::State;
  static constexpr int kMost = kLanes / update::kLeastTeam;
  static constexpr int kFew = kLanes / update::kShortLineTeam;

  State lanes[kMost];

  OwnLanes() {
#pragma unroll
    for (State& lane : lanes) lane = Reducer::identity();
  }

  void step(typename Reduce::Value value, int own) {
    const State stepped = Reducer::step(lanes[0], value, 0);
#pragma unroll
    for (int i = 0; i + 1 < kMost; ++i)
      lanes[i] = (i == 0 || i + 1 == kFew) && i + 1 == own ? stepped : lanes[i + 1];
    lanes[kMost - 1] = stepped;
  }

  State join(int own) {
#pragma unroll
    for (int half = kMost / 2; half > 0; half /= 2) {
#pragma unroll
      for (int i = 0; i < half; ++i) {
        if (half < own) lanes[i] = Reducer::combine(lanes[i], lanes[i + half]);
      }
    }
    return lanes[0];
  }
};

/// An operand's track may lead into shared memory.
template <class Body>
struct LineRunner {
  static constexpr int kTracks = Body::kTracks;
  static constexpr int kIndex = Body::kFirstCounter + update::kIndex;
  static constexpr int kPlace = Body::kFirstCounter + update::kPlace;
  static constexpr int kAtOnce = elements_at_once<Body>(Body::kHasRows ? 8 : 4);
  template <class Reduce>
  using StateOf = typename Reduce::Reducer::State;
  using States = typename Body::template ForReduces<StateOf>;
  using Lanes = typename Body::template ForReduces<OwnLanes>;

  const update::TaskView& view;
  const typename Body::Constants& constants;

  /// A team takes `reach` elements from `start` on, with `steps` between them. Its threads sit
  /// `kWarp / team` apart, and the first gets the results. The whole warp must call.
  States run(const Tracks<kTracks>& start, const Tracks<kTracks>& steps, int reach, int team,
             const update::RowFollower& follower) const {
    const bool fused = Body::kReduces > 0 && view.task.fused != 0;
    const int member = warp_lane() * team / kWarp;
    // A short fold goes left to right. A thread that has all lanes runs them in turns, in the order
    // that the tree joins them.
    const bool serial = fused && reach <= kLanes;
    const int turns = fused && !serial && team == 1 ? update::kLeastTeam : 1;
    const int sharers = serial ? 1 : team * turns;
    const int own = serial ? 1 : kLanes / sharers;
    const int spacing = sharers * view.task.spacing;

    States total = identities();
    States pair = total;
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
      const int first = member + turn % 2 * 2 + turn / 2;
      Lanes lanes;
      run_line(start, steps, first, spacing, first < sharers ? reach : 0, follower, lanes, own);
      Body::each_reduce([&]<class Reduce>(Reduce) {
        using Reducer = typename Reduce::Reducer;
        get<Reduce>(pair) = Reducer::combine(get<Reduce>(pair), get<Reduce>(lanes).join(own));
        if (turn % 2 == 0 && turns > 1) return;
        get<Reduce>(total) = Reducer::combine(get<Reduce>(total), get<Reduce>(pair));
        get<Reduce>(pair) = Reducer::identity();
      });
    }

    if (!fused) return total;
#pragma unroll 1
    for (int distance = kWarp / 2; distance * team >= kWarp; distance /= 2) {
      Body::each_reduce([&]<class Reduce>(Reduce) {
        auto& state = get<Reduce>(total);
        state = Reduce::Reducer::combine(state, shuffle_down(state, distance));
      });
    }
    return total;
  }

  /// For the first thread of a team.
  void store_results(const States& states, const Tracks<kTracks>& start, int64_t partial) const {
    Body::each_reduce([&]<class Reduce>(Reduce) {
      if (!view.is_fused(Reduce::kTrack)) return;
      view.store_result(Reduce::kTrack - Body::kOperands, start.at[Reduce::kTrack], partial,
                        Reduce::Reducer::finish(get<Reduce>(states), 0));
    });
  }

 private:
  static States identities() {
    States states;
    Body::each_reduce(
        [&]<class Reduce>(Reduce) { get<Reduce>(states) = Reduce::Reducer::identity(); });
    return states;
  }

  template <class T>
  static T& element(int64_t address) {
    return *reinterpret_cast<T*>(address);  // NOLINT(*-no-int-to-ptr)
  }

  /// Elements `first`, `first + spacing`, ... below `end`.
  void run_line(Tracks<kTracks> next, Tracks<kTracks> steps, int first, int spacing, int end,
                update::RowFollower follower, Lanes& lanes, int own) const {
#pragma unroll
    for (int i = 0; i < kTracks; ++i) {
      next.at[i] += first * steps.at[i];
      steps.at[i] *= spacing;
    }
    const uint64_t fused = view.task.fused;
#pragma unroll 1
    for (int left = end - first; left > 0; left -= kAtOnce * spacing) {
      const auto at = [&](int track, int n) { return next.at[track] + n * steps.at[track]; };

      bool inside[kAtOnce];
      update::Position positions[kAtOnce] = {};
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        inside[n] = n * spacing < left;
        if constexpr (Body::kHasRows) {
          inside[n] = inside[n] && follower.seek(*view(view.task.rows), at(kPlace, n));
          positions[n] = {0, follower.row, at(kPlace, n) - follower.start,
                          follower.end - follower.start};
        }
      }

      typename Body::Elements elements[kAtOnce] = {};
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        Body::each_operand([&]<class Operand>(Operand) {
          int64_t address = at(Operand::kTrack, n);
          if constexpr (Operand::kPerRow)
            address += positions[n].row * view.steps(update::kPerRowSteps)[Operand::kTrack];
          if (Operand::kLoaded && inside[n])
            get<Operand>(elements[n]) = element<typename Operand::Stored>(address);
        });
      }

#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        auto given = Body::nothing();
        if (inside[n]) {
          positions[n].index = at(kIndex, n);
          given = Body::apply(elements[n], constants, positions[n]);
          Body::each_operand([&]<class Operand>(Operand) {
            if (Operand::kStored)
              element<typename Operand::Stored>(at(Operand::kTrack, n)) = get<Operand>(elements[n]);
          });
        }
        Body::each_reduce([&]<class Reduce>(Reduce) {
          get<Reduce>(lanes).step(get<Reduce>(given), own);
          if ((fused >> Reduce::kTrack & 1) == 0 && n * spacing < left)
            element<typename Reduce::Value>(at(Reduce::kTrack, n)) = get<Reduce>(given);
        });
      }

#pragma unroll
      for (int i = 0; i < kTracks; ++i) next.at[i] = at(i, kAtOnce);
    }
  }
};

}  // namespace serried::cuda
