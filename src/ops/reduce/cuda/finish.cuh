// A reduction's second kernel: from chunk results to the results of long rows. One thread looks at
// each window, for each feature.
#pragma once

#include "ops/reduce/cuda/arguments.h"
#include "ops/reduce/cuda/fold.cuh"
#include "ops/reduce/cuda/pass.cuh"
#include "ops/reduce/tuning.h"

namespace serried::cuda {

template <class Element, class PassType, bool kPlain>
struct Finishing {
  using State = typename PassType::State;
  static constexpr int kLoads = greater<int>(kFinishLoadedBytes / sizeof(State), 1);

  const ReduceArguments& arguments;
  OverStates<PassType> fold;

  [[nodiscard]] State* states_of(int64_t feature, Extent row) const {
    const Handover& handover = arguments.handover;
    return static_cast<State*>(handover.states) + feature * handover.slots + first_slot(row);
  }

  template <int kAtOnce>
  [[nodiscard]] State fold_by_thread(const State* states, int count) const {
    return fold_serial<kAtOnce>(fold, [=](int i) { return states[i]; }, count, 0);
  }

  /// Joins group `group` of `count` states. The warp's first thread gets the result.
  [[nodiscard]] State fold_by_warp(const State* states, int64_t count, int64_t group) const {
    states += group * kChunk;
    const auto length = static_cast<int>(lesser(count - group * kChunk, int64_t{kChunk}));
    if (length <= kLanes) return fold_by_thread<4>(states, length);
    const auto read = [=](int i) { return states[i]; };
    return halve<kLanes>(fold, fold_lanes<kLanes, kLoads>(fold, read, length, 0, warp_lane()));
  }

  void store(const State& state, int64_t row, Extent extent, int64_t feature) const {
    fold.template store<Element, kPlain>(state, arguments.source, row, extent.length, feature);
  }

  /// Joins the group announced in `window`. The warp that does a row's last group finishes the row.
  void finish_group(int64_t row, int64_t window, int64_t feature) const {
    const Handover& handover = arguments.handover;
    const Extent extent = arguments.source.rows.extent(row);
    const int64_t into_row =
        window * handover.window_size - arguments.tiling.position(row, extent.start);
    int64_t group = (into_row + 2 * kChunk) / kGroupValues;
    int64_t count = chunk_count(extent.length);
    if (group < 0 || group >= chunk_count(count)) return;  // only with bad offsets
    State* states = states_of(feature, extent);

    // Each round's results follow its inputs. Warps share the first round; one warp does the
    // others.
#pragma unroll 1
    for (bool shared_round = true;;) {
      const State state = fold_by_warp(states, count, group);
      const int64_t groups = chunk_count(count);
      if (groups == 1) {
        if (warp_lane() == 0) store(state, row, extent, feature);
        return;
      }
      if (warp_lane() == 0) states[count + group] = state;
      if (shared_round &&
          count_done(handover.groups_done[handover.counter_of(feature, extent)]) != groups)
        return;
      __syncwarp();
      if (shared_round || ++group == groups) {
        states += count;
        count = groups;
        group = 0;
        shared_round = false;
      }
    }
  }

  /// Publishes the first thread's result, and makes those that were counted earlier visible.
  static uint32_t count_done(uint32_t& counter) {
    uint32_t done = 0;
    if (warp_lane() == 0) {
      __threadfence();
      done = atomicAdd(&counter, 1) + 1;
      __threadfence();
    }
    return __shfl_sync(kWholeWarp, done, 0);
  }
};

template <class Element, class PassType, bool kPlain>
__global__ void __launch_bounds__(kBlockThreads,
                                  least_blocks(kFinishBlocks, 2 * sizeof(typename PassType::State)))
    reduce_finish(const __grid_constant__ ReduceArguments arguments,
                  const __grid_constant__ Targets<PassType::kCount> targets) {
  using Work = Finishing<Element, PassType, kPlain>;
  const Work finishing{arguments, OverStates<PassType>(targets.at)};
  const int64_t feature = arguments.handover.by_windows.divide(grid_thread_index());
  const int64_t window = grid_thread_index() - feature * arguments.handover.windows;
  await_previous_kernel();
  const int64_t row =
      feature < arguments.source.features ? arguments.handover.announced_rows[window] : -1;

  // A thread finishes a row of a few chunks alone.
  const Extent extent = row >= 0 ? arguments.source.rows.extent(row) : Extent{0, 0};
  const int64_t chunks = chunk_count(extent.length);
  if (row >= 0 && chunks <= kLanes) {
    const auto* states = finishing.states_of(feature, extent);
    finishing.store(
        finishing.template fold_by_thread<Work::kLoads>(states, static_cast<int>(chunks)), row,
        extent, feature);
  }

  // Larger groups take the warp. They span as many windows as it has threads, so it has few.
  for (unsigned large = __ballot_sync(kWholeWarp, chunks > kLanes); large != 0;
       large &= large - 1) {
    const int owner = __ffs(static_cast<int>(large)) - 1;
    finishing.finish_group(__shfl_sync(kWholeWarp, row, owner),
                           __shfl_sync(kWholeWarp, window, owner),
                           __shfl_sync(kWholeWarp, feature, owner));
  }
}

}  // namespace serried::cuda
