// States side by side, for the loops of reductions and scans.
#pragma once

#include <tuple>
#include <utility>

#include "scalar/fields.h"
#include "scalar/order.h"

namespace serried::cpu {

/// kLanes states, stored field by field so that loops over them vectorise.
template <class State, class Indices = std::make_integer_sequence<int, kFieldCount<State>>>
class Lanes;

template <class Number>
class Lanes<Number, std::integer_sequence<int>> {
 public:
  Lanes() {}  // NOLINT(*-equals-default): a tuple would then zero it
  [[nodiscard]] Number get(int lane) const { return numbers_[lane]; }
  void set(int lane, Number number) { numbers_[lane] = number; }

 private:
  Number numbers_[kLanes];
};

template <class State, int... kIndex>
class Lanes<State, std::integer_sequence<int, kIndex...>> {
 public:
  [[nodiscard]] State get(int lane) const { return {std::get<kIndex>(fields_).get(lane)...}; }
  void set(int lane, const State& state) {
    (std::get<kIndex>(fields_).set(lane, field<kIndex>(state)), ...);
  }

 private:
  std::tuple<Lanes<decltype(field<kIndex>(State{}))>...> fields_;
};

}  // namespace serried::cpu
