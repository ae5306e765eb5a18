// Reducers as the folds that the kernels run.
#pragma once

#include "rows/result.h"
#include "runtime/cuda/global.cuh"
#include "scalar/reducers.h"

namespace serried::cuda {

/// One or more reducers that share a pass over the values. Each has its own Target.
template <class First, class... Others>
struct Pass {
  static constexpr int kCount = 1 + sizeof...(Others);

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

  template <class Element, bool kPlain>
  void store(const State& state, const Source& source, int64_t row, int64_t length,
             int64_t feature) const {
    store_result<Element, kPlain>(reducer, state, length, source, target, row, feature);
  }
};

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

  template <class Element>
  [[nodiscard]] State step(const State& state, const Vector<Element, kFeatures>& x,
                           int64_t index) const {
    return each([&](int f) { return pass.step(state.at[f], x.at[f], index); });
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

}  // namespace serried::cuda
