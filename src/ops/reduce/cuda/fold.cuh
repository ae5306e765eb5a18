// The order of a reduction (scalar/order.h), spread over threads.
#pragma once

#include "runtime/cuda/global.cuh"
#include "runtime/cuda/warp.cuh"
#include "scalar/convert.h"
#include "scalar/order.h"
#include "scalar/reducers.h"

namespace serried::cuda {

/// A pass over each of a thread's features.
template <class PassType, int kFeatures>
struct EachFeature {
  struct State {
    typename PassType::State at[kFeatures];
  };

  PassType pass;

  [[nodiscard]] State identity() const {
    return each([&](int) { return pass.identity(); });
  }

  template <class Features>
  [[nodiscard]] State step(const State& state, const Features& x, int64_t index) const {
    return each([&](int f) { return pass.step(state.at[f], x[f], index); });
  }

  [[nodiscard]] State combine(const State& a, const State& b) const {
    return each([&](int f) { return pass.combine(a.at[f], b.at[f]); });
  }

 private:
  template <class Make>
  static State each(Make make) {
    State state;
#pragma unroll
    for (int f = 0; f < kFeatures; ++f) state.at[f] = make(f);
    return state;
  }
};

/// A pass whose items are the results of chunks.
template <class PassType>
struct OverStates : PassType {
  using PassType::PassType;
  using State = typename PassType::State;

  [[nodiscard]] State step(const State& state, const State& item, int64_t /*index*/) const {
    return this->combine(state, item);
  }
};

// Below, `fold` has an identity, a step and a combine. `read(i)` gives item i, which is number
// `first_index + i` of its row.

/// Loads those of items `from`, `from + kStride`, ... for whose number `exists` holds, all at once.
/// Then hands them to `use(number, item, i)`.
template <int kLoads, int kStride, class Read, class Exists, class Use>
void load_then_use(Read read, int from, Exists exists, Use use) {
  decltype(read(0)) items[kLoads];
#pragma unroll
  for (int n = 0; n < kLoads; ++n) {
    if (exists(n)) items[n] = read(from + n * kStride);
  }
  if constexpr (kLoads > 1 && sizeof(items[0]) >= 8) end_batch_of_loads();
#pragma unroll
  for (int n = 0; n < kLoads; ++n) {
    if (exists(n)) use(n, items[n], from + n * kStride);
  }
}

/// Folds from left to right, with one thread. A delayed thread first idles for `delay` places.
template <int kLoads, bool kDelayed = false, class Fold, class Read>
typename Fold::State fold_serial(const Fold& fold, Read read, int length, int64_t first_index,
                                 int delay = 0) {
  typename Fold::State state = fold.identity();
#pragma unroll 1
  for (int from = -delay; from < length; from += kLoads) {
    const auto exists = [from, left = length - from](int n) {
      return (n == 0 || n < left) && (!kDelayed || from >= -n);
    };
    load_then_use<kLoads, 1>(read, from, exists, [&](int, const auto& item, int i) {
      state = fold.step(state, item, first_index + i);
    });
  }
  return state;
}

template <int kCount, class Fold>
typename Fold::State halve_own(const Fold& fold, typename Fold::State* lanes) {
  if constexpr (kCount == 1) {
    return lanes[0];
  } else {
#pragma unroll
    for (int n = 0; n < kCount / 2; ++n) lanes[n] = fold.combine(lanes[n], lanes[n + kCount / 2]);
    return halve_own<kCount / 2>(fold, lanes);
  }
}

/// Thread `member` of `kTeam` runs the lanes `member`, `member + kTeam`, ..., and the levels of the
/// tree that join them. halve() does the other levels.
template <int kTeam, int kLeastLoads, class Fold, class Read>
typename Fold::State fold_lanes(const Fold& fold, Read read, int length, int64_t first_index,
                                int member) {
  constexpr int kOwn = kLanes / kTeam;
  constexpr int kLoads = greater(kLeastLoads, kOwn);
  typename Fold::State lanes[kOwn];
#pragma unroll
  for (auto& lane : lanes) lane = fold.identity();

  const auto step = [&](int n, const auto& item, int i) {
    lanes[n % kOwn] = fold.step(lanes[n % kOwn], item, first_index + i);
  };
  int from = member;
  if constexpr (sizeof(decltype(read(0))) <= 8) {  // larger items leave time for the checks
#pragma unroll 1
    for (; from - member + kLoads * kTeam <= length; from += kLoads * kTeam) {
      load_then_use<kLoads, kTeam>(read, from, [](int) { return true; }, step);
    }
  }
#pragma unroll 1
  for (; from < length; from += kLoads * kTeam) {
    load_then_use<kLoads, kTeam>(
        read, from, [left = length - from](int n) { return n == 0 || n * kTeam < left; }, step);
  }

  return halve_own<kOwn>(fold, lanes);
}

/// For a reducer whose step is so long that a branch around it would cost more than an idle step.
/// It has a `neutral` value, which stands in past the end, and a quick `start` from a first value.
template <class Reducer>
constexpr bool kPads = requires(Reducer reducer, typename Reducer::State state) {
  state = reducer.start(reducer.neutral());
};

/// As fold_lanes() for such a reducer, with `kOwn` lanes whose items lie `kStride` apart.
template <int kOwn, int kStride, int kLoads, class Reducer, class Read>
typename Reducer::State fold_padded(const Reducer& reducer, Read read, int length, int from) {
  using Value = typename Reducer::Value;
  const auto value = [&](int n) {
    return n * kStride < length - from ? convert<Value>(read(from + n * kStride)[0])
                                       : reducer.neutral();
  };
  typename Reducer::State lanes[kOwn];
#pragma unroll
  for (int n = 0; n < kOwn; ++n) lanes[n] = reducer.start(value(n));
#pragma unroll 1
  for (from += kOwn * kStride; from < length; from += kLoads * kStride) {
#pragma unroll
    for (int n = 0; n < kLoads; ++n) lanes[n % kOwn] = reducer.step(lanes[n % kOwn], value(n), 0);
  }
  return halve_own<kOwn>(reducer, lanes);
}

/// The halving tree over `kTeam` threads that sit `kSpacing` apart. The first gets the result. The
/// whole warp must call.
template <int kTeam, int kSpacing = 1, class Fold>
typename Fold::State halve(const Fold& fold, typename Fold::State state) {
#pragma unroll
  for (int half = kTeam / 2; half > 0; half /= 2) {
    state = fold.combine(state, shuffle_down(state, half * kSpacing));
  }
  return state;
}

/// Folds up to a chunk. The warp's first thread gets the result, and the whole warp must call.
template <int kSerialLoads, int kLoads, class Fold, class Read>
typename Fold::State fold_by_warp(const Fold& fold, Read read, int length, int64_t first_index) {
  if (length <= kLanes) return fold_serial<kSerialLoads>(fold, read, length, first_index);
  return halve<kLanes>(fold,
                       fold_lanes<kLanes, kLoads>(fold, read, length, first_index, warp_lane()));
}

}  // namespace serried::cuda
