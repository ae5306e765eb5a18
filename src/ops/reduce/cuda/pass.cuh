// A call's reducers as one fold.
#pragma once

#include "ops/reduce/cuda/fold.cuh"
#include "rows/result.h"

namespace serried::cuda {

/// A reducer over its values times a factor.
template <class Reducer>
struct Scaling : Reducer {
  using Value = typename Reducer::Value;
  Value factor;

  template <class Element>
  [[nodiscard]] auto step(const typename Reducer::State& state, Element x, int64_t index) const {
    return Reducer::step(state, convert<Value>(x) * factor, index);
  }
};

/// One or more reducers that share a pass over the values. Each has its own Target.
template <class First, class... Others>
struct Pass {
  static constexpr int kCount = 1 + sizeof...(Others);
  static constexpr bool kMayRescale = kRescales<First> || Pass<Others...>::kMayRescale;
  using OfChunks = Pass<InRange<First>, InRange<Others>...>;

  struct State {
    typename Pass<First>::State first;
    typename Pass<Others...>::State others;
  };

  Pass<First> first;
  Pass<Others...> others;

  explicit Pass(const Target* targets) : first(targets), others(targets + 1) {}

  [[nodiscard]] State identity() const { return {first.identity(), others.identity()}; }

  template <class Element>
  [[nodiscard]] State step(const State& state, Element x, int64_t index) const {
    return {first.step(state.first, x, index), others.step(state.others, x, index)};
  }

  [[nodiscard]] State combine(const State& a, const State& b) const {
    return {first.combine(a.first, b.first), others.combine(a.others, b.others)};
  }

  static bool is_sound(const State& state) {
    return Pass<First>::is_sound(state.first) & Pass<Others...>::is_sound(state.others);
  }

  static auto as_in_range(const State& state) {
    return typename OfChunks::State{Pass<First>::as_in_range(state.first),
                                    Pass<Others...>::as_in_range(state.others)};
  }

  template <class Read>
  [[nodiscard]] auto refold(Read read, int length, int64_t index) const {
    return typename OfChunks::State{first.refold(read, length, index),
                                    others.refold(read, length, index)};
  }

  template <class Element, bool kPlain>
  void store(const State& state, const Source& source, int64_t row, int64_t length,
             int64_t feature) const {
    first.template store<Element, kPlain>(state.first, source, row, length, feature);
    others.template store<Element, kPlain>(state.others, source, row, length, feature);
  }
};

template <class Only>
struct Pass<Only> {
  static constexpr int kCount = 1;
  static constexpr bool kMayRescale = kRescales<Only>;
  using OfChunks = Pass<InRange<Only>>;
  using State = typename Only::State;

  const Target& target;
  Only reducer;

  explicit Pass(const Target* targets)
      : target(*targets), reducer(make_reducer<Only>(targets->parameter)) {}

  [[nodiscard]] State identity() const { return reducer.identity(); }

  template <class Element>
  [[nodiscard]] State step(const State& state, Element x, int64_t index) const {
    return reducer.step(state, convert<typename Only::Value>(x), index);
  }

  [[nodiscard]] State combine(const State& a, const State& b) const {
    return reducer.combine(a, b);
  }

  static bool is_sound(const State& state) { return serried::is_sound<Only>(state); }
  static auto as_in_range(const State& state) { return serried::as_in_range<Only>(state); }

  /// As fold_by_warp(), but slowly and in range. Up to kLanes values, each thread may have its own.
  template <class Read>
  [[nodiscard]] auto refold(Read read, int length, int64_t index) const {
    if constexpr (kMayRescale) {
      return Rescaled<Only>::of([&](typename Only::Value factor) {
        const State state = fold_by_warp<1, 1>(Scaling<Only>{reducer, factor}, read, length, index);
        return length > kLanes ? shuffle(state, 0) : state;
      });
    } else {
      return fold_by_warp<1, 1>(*this, read, length, index);
    }
  }

  template <class Element, bool kPlain>
  void store(const State& state, const Source& source, int64_t row, int64_t length,
             int64_t feature) const {
    store_result<Element, kPlain>(reducer, state, length, source, target, row, feature);
  }
};

}  // namespace serried::cuda
