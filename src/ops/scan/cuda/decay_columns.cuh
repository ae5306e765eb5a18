// A running sum with a decay for each place, or over rows with features.
#pragma once

#include "ops/scan/cuda/columns.cuh"
#include "ops/scan/decay.h"

namespace serried::cuda {

/// Varying decays lie in a second panel of the same shape, `Decays`.
template <class Panel, class Decays, class Rule>
struct ColumnDecay {
  using Plan = ColumnPlan<Panel>;
  using Real = typename Rule::Value;
  using Total = typename Rule::Total;

  struct Storage {
    union Segment {
      Total total;
      Real entering;  ///< Takes the total's place.
    } segments[Plan::kMostSegments][Panel::kWidth];
    Total chunks[Plan::kMostLong][Panel::kWidth];
    Real entering[Plan::kMostLong][Panel::kWidth];
  };

  const ScanArguments& arguments;
  const Rule& rule;
  const Panel& panel;
  const Plan& plan;
  Storage& storage;

  void run() const {
    plan.for_own_segments([&](const ColumnPiece& piece, int i) { add_up(piece.segment(i), i); });
    plan.for_own_short_rows(arguments.layout.rows, panel.tile(), [&](Column column) {
      scan(column, Panel::each([](int) { return Real{0}; }));
    });
    __syncthreads();
    if (plan.long_pieces.pushed > 0) enter_chunks();
    enter_segments();
    __syncthreads();
    plan.for_own_segments([&](const ColumnPiece& piece, int i) {
      scan(piece.segment(i), Panel::each([&](int f) { return own_segment(i, f).entering; }));
    });
    panel.store(0, panel.tile().values);
  }

 private:
  [[nodiscard]] auto& own_segment(int i, int f) const {
    return storage.segments[i][Panel::own_first() + f];
  }

  [[nodiscard]] Real decay_at(int place, int f) const {
    if constexpr (Rule::kVaries) {
      return Decays::item(place)[f];
    } else {
      return rule.decay;
    }
  }

  void add_up(Column column, int segment) const {
    Total totals[Panel::kEach];
#pragma unroll
    for (Total& total : totals) total = rule.none();
    Panel::walk(column, [&](const auto& item, int place) {
#pragma unroll
      for (int f = 0; f < Panel::kEach; ++f)
        totals[f] = rule.add(totals[f], convert<Real>(item[f]), decay_at(place, f));
    });
#pragma unroll
    for (int f = 0; f < Panel::kEach; ++f) own_segment(segment, f).total = totals[f];
  }

  void scan(Column column, typename Panel::template Each<Real> y) const {
    Panel::walk(column, [&](const auto& item, int place) {
      Panel::put(place, [&](int f) {
        return advance_decayed(y.at[f], convert<Real>(item[f]), decay_at(place, f),
                               arguments.mode.exclusive);
      });
    });
  }

  /// Ends in a barrier.
  void enter_chunks() const {
    plan.for_own_lines(panel, [&](const ColumnPiece& piece, int feature) {
      if (!piece.is_long()) return;
      Total total = rule.none();
#pragma unroll 4
      for (int i = 0; i < piece.segments; ++i)
        total = rule.join(total, storage.segments[piece.first_segment + i][feature].total, 0);
      storage.chunks[piece.long_number][feature] = total;
      look_back(feature).post_own(plan.long_pieces.items[piece.long_number].slot(), total);
    });
    __syncthreads();
    plan.for_own_long_lines(panel, [&](int number, int feature) {
      const Real y = find_entering(rule, look_back(feature), plan.long_pieces.items[number],
                                   storage.chunks[number][feature]);
      if (warp_lane() == 0) storage.entering[number][feature] = y;
    });
    __syncthreads();
  }

  void enter_segments() const {
    plan.for_own_lines(panel, [&](const ColumnPiece& piece, int feature) {
      Real y = piece.is_long() ? storage.entering[piece.long_number][feature] : 0;
#pragma unroll 4
      for (int i = 0; i < piece.segments; ++i) {
        auto& segment = storage.segments[piece.first_segment + i][feature];
        const Real next = rule.carry(y, segment.total, 0);
        segment.entering = y;
        y = next;
      }
    });
  }

  [[nodiscard]] LookBack<Total> look_back(int feature) const {
    return {arguments, panel.first_feature() + feature};
  }
};

/// `operand` is a SteadyDecay, or the RowMemory of the decays.
template <class Panel, class Rule, class Operand, class Decays>
__global__ void __launch_bounds__(kBlockThreads, Rule::kVaries ? kVaryingDecayBlocks
                                                               : column_blocks(Panel::kPlaceBytes))
    decay_columns(const __grid_constant__ ScanArguments arguments,
                  const __grid_constant__ Operand operand) {
  using Decay = ColumnDecay<Panel, Decays, Rule>;
  __shared__ ColumnPlan<Panel> plan;
  __shared__ typename Decay::Storage storage;
  const auto run = [&](const Rule& rule, auto... load_more) {
    with_panel(
        arguments, plan, kLongestScannedRow,
        [&](const Panel& panel) { Decay{arguments, rule, panel, plan, storage}.run(); },
        load_more...);
  };
  if constexpr (Rule::kVaries) {
    run({}, [&](const Panel& panel) {
      Decays(arguments.layout, panel.tile(), panel.number()).load_through_registers(operand);
    });
  } else {
    run(operand);
  }
}

}  // namespace serried::cuda
