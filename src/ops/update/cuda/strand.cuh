// One thread's strand of a custom update, and a team's fold of what its strands contribute.
#pragma once

#include "ops/update/body.h"
#include "ops/update/cuda/arguments.h"
#include "ops/update/tuning.h"
#include "runtime/cuda/global.cuh"
#include "runtime/cuda/warp.cuh"

namespace serried::cuda {

/// How many of a body's elements a thread takes at once, if each of its loads fills at least
/// `least_bytes` of the registers.
template <class Body>
constexpr int elements_at_once(int least_bytes) {
  int bytes = 0;
  Body::each_operand([&]<class Operand>(Operand) {
    if (Operand::kLoaded) bytes += greater<int>(sizeof(typename Operand::Stored), least_bytes);
    if (Operand::kOwnRows) bytes += sizeof(int64_t);
  });
  int elements = Body::kIsLong ? kLongCodeElements : kUpdateMostElements;
  while (elements > 1 && elements * bytes > 4 * kUpdateLoadedWords) elements /= 2;
  return elements;
}

/// Calls `run(a null Body*, the task, the unit's number in it)` for one of the stage's units. The
/// whole warp must call.
template <class... Bodies, class Run>
void with_unit(const UpdateArguments& arguments, int64_t unit, Run run) {
  const update::Stage& stage = arguments.stage;
  const int64_t* first_units = stage.first_units.in(arguments.table);
  const int64_t found = last_started(stage.task_count, unit, TeamProbe<kWarp>{},
                                     [&](int64_t i) { return first_units[i]; });
  const int64_t own_unit = unit - first_units[found];
  const int own_body = sizeof...(Bodies) == 1 ? 0 : stage.tasks.in(arguments.table)[found].body;
  const auto run_as = [&]<class Body>(Body* body) {
    run(body, arguments.view(found, Body::kTracks), own_unit);
  };
  int body = 0;
  ((body++ == own_body ? run_as(static_cast<Bodies*>(nullptr)) : void()), ...);
}

inline int log2_of(int power_of_two) { return __ffs(power_of_two) - 1; }

template <int kCount>
struct Tracks {
  int64_t at[kCount];

  static constexpr int size() { return kCount; }
  int64_t& operator[](int track) { return at[track]; }
};

/// The lanes of a reduction (scalar/order.h) that one thread runs: 1, 4 or 8, which take its items
/// in turn. They rotate, so that the next is always in the same register. That leaves the pairs of
/// the halving tree as they are, and sums and extremes do not care which of a pair comes first.
template <class Reduce>
struct OwnLanes {
  using Reducer = typename Reduce::Reducer;
  using State = typename Reducer::State;
  static constexpr int kMost = kLanes / update::kLeastTeam;
  static constexpr int kFew = kLanes / update::kShortStrandTeam;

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

/// Runs a body along a team's strand. An operand's track may lead into shared memory.
template <class Body>
struct StrandRunner {
  static constexpr int kTracks = Body::kTracks;
  static constexpr int kIndex = Body::kFirstCounter + update::kIndex;
  static constexpr int kPlace = Body::kFirstCounter + update::kPlace;
  static constexpr int kAtOnce = elements_at_once<Body>(Body::kHasRows && !Body::kChooses ? 8 : 4);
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
    const int own = serial ? 1 : kLanes >> log2_of(sharers);
    const int spacing = sharers * view.task.spacing;
    Tracks<kTracks> own_steps = steps;
#pragma unroll
    for (int i = 0; i < kTracks; ++i) own_steps[i] *= spacing;

    States total = identities();
    States pair = total;
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
      const int first = member + turn % 2 * 2 + turn / 2;
      const int count = first < sharers ? (reach - first + spacing - 1) >> log2_of(spacing) : 0;
      Tracks<kTracks> own_start = start;
#pragma unroll
      for (int i = 0; i < kTracks; ++i) own_start[i] += first * steps.at[i];
      Lanes lanes;
      run_strand(own_start, own_steps, count, follower, lanes, own);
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

  /// Stores the fused reductions' results. Only the first thread of a team calls.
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

  /// Calls `visit(n)` for n from 0 on, below `count` and kAtOnce. Nested branches are cheaper than
  /// a predicate for each n, of which there are too many for the registers that hold them.
  template <int kNext = 0, class Visit>
  static void each_below(int count, Visit visit) {
    if constexpr (kNext < kAtOnce) {
      if (kNext > 0 && kNext >= count) return;
      visit(kNext);
      each_below<kNext + 1>(count, visit);
    }
  }

  template <class Operand>
  using Bytes = int64_t;
  using Shifts = typename Body::template ForOperands<Bytes>;

  /// Finds how far the operands with rows of their own lie from their tracks, and cuts the row to
  /// the shortest.
  void enter_own_rows(update::Position& position, int64_t start, Shifts& shifts) const {
    const update::OwnRows* own = view(view(view.task.rows)->own);
    Body::each_operand([&]<class Operand>(Operand) {
      if constexpr (Operand::kOwnRows) {
        const Extent extent = own[Operand::kTrack].rows.extent(position.row);
        get<Operand>(shifts) = (extent.start - start) * own[Operand::kTrack].step;
        position.length = lesser(position.length, extent.length);
      }
    });
  }

  /// Whether the place lies in a row of every operand.
  bool locate(int64_t place, update::RowFollower& follower, update::Position& position,
              Shifts& shifts) const {
    // A chosen row's strand never leaves it.
    const bool in_row =
        Body::kChooses ? place < follower.end : follower.seek(*view(view.task.rows), place);
    position = {0, follower.row, place - follower.start, follower.end - follower.start};
    if (!Body::kHasOwnRows || !in_row) return in_row;
    enter_own_rows(position, follower.start, shifts);
    return position.place < position.length;
  }

  /// Runs the body on `count` elements, from `loads` on.
  void run_strand(Tracks<kTracks> loads, const Tracks<kTracks>& steps, int count,
                  update::RowFollower follower, Lanes& lanes, int own) const {
    // Stores get addresses of their own, or the compiler would keep every load's in registers.
    Tracks<kTracks> stores = loads;
    Body::each_operand([&]<class Operand>(Operand) {
      if constexpr (Operand::kLoaded && Operand::kStored) asm("" : "+l"(stores[Operand::kTrack]));
    });
    const uint64_t fused = view.task.fused;
    const auto step = [&](Tracks<kTracks>& at, int track) {
      at[track] += steps.at[track];
      return at[track] - steps.at[track];
    };

#pragma unroll 1
    for (; count > 0; count -= kAtOnce) {
      uint32_t inside = Body::kHasRows ? 0 : ~0U;
      update::Position positions[kAtOnce] = {};
      [[maybe_unused]] Shifts shifts[kAtOnce] = {};
      if constexpr (Body::kHasRows) {
        each_below(count, [&](int n) {
          const int64_t place = step(loads, kPlace);
          inside |= uint32_t{locate(place, follower, positions[n], shifts[n])} << n;
        });
      }
      const auto is_inside = [&](int n) { return (inside >> n & 1) != 0; };

      typename Body::Elements elements[kAtOnce] = {};
      each_below(count, [&](int n) {
        Body::each_operand([&]<class Operand>(Operand) {
          int64_t address = step(loads, Operand::kTrack);
          if constexpr (Operand::kPerRow)
            address += positions[n].row * view.steps(update::kPerRowSteps)[Operand::kTrack];
          if constexpr (Operand::kOwnRows) address += get<Operand>(shifts[n]);
          if (Operand::kLoaded && is_inside(n))
            get<Operand>(elements[n]) = element<typename Operand::Stored>(address);
        });
      });

      typename Body::Contributions given[kAtOnce] = {};
      each_below(count, [&](int n) {
        positions[n].index = step(loads, kIndex);
        given[n] =
            is_inside(n) ? Body::apply(elements[n], constants, positions[n]) : Body::nothing();
        Body::each_reduce(
            [&]<class Reduce>(Reduce) { get<Reduce>(lanes).step(get<Reduce>(given[n]), own); });
      });

      each_below(count, [&](int n) {
        Body::each_operand([&]<class Operand>(Operand) {
          int64_t address = step(stores, Operand::kTrack);
          if constexpr (Operand::kOwnRows) address += get<Operand>(shifts[n]);
          if (Operand::kStored && is_inside(n))
            element<typename Operand::Stored>(address) = get<Operand>(elements[n]);
        });
      });
      Body::each_reduce([&]<class Reduce>(Reduce) {
        if ((fused >> Reduce::kTrack & 1) != 0) return;
        each_below(count, [&](int n) {
          element<typename Reduce::Value>(step(stores, Reduce::kTrack)) = get<Reduce>(given[n]);
        });
      });
    }
  }
};

}  // namespace serried::cuda
