// A reducer's state taken apart. It is a number, or a struct of two or four such states.
#pragma once

#include "scalar/scalar.h"

namespace serried {

template <class State>
constexpr int kFieldCount = requires { State{{}, {}, {}, {}}; } ? 4
                            : requires { State{{}, {}}; }       ? 2
                                                                : 0;

template <int kIndex, class State>
auto field(const State& state) {
  if constexpr (kFieldCount<State> == 2) {
    const auto& [a, b] = state;
    if constexpr (kIndex == 0) return a;
    if constexpr (kIndex == 1) return b;
  } else {
    const auto& [a, b, c, d] = state;
    if constexpr (kIndex == 0) return a;
    if constexpr (kIndex == 1) return b;
    if constexpr (kIndex == 2) return c;
    if constexpr (kIndex == 3) return d;
  }
}

/// `condition ? a : b`, as masks on each field. The host compiler turns the plain form into a
/// branch around the code that gave `a`, and then does not vectorise it.
template <class State>
State select(bool condition, const State& a, const State& b) {
#ifdef __CUDACC_RTC__
  return condition ? a : b;
#else
  if constexpr (kFieldCount<State> == 0) {
    using Bits = Either<sizeof(State) == 8, uint64_t, uint32_t>;
    const Bits mask = Bits{0} - static_cast<Bits>(condition);
    return bit_cast<State>((bit_cast<Bits>(a) & mask) | (bit_cast<Bits>(b) & ~mask));
  } else if constexpr (kFieldCount<State> == 2) {
    return {select(condition, field<0>(a), field<0>(b)),
            select(condition, field<1>(a), field<1>(b))};
  } else {
    return {
        select(condition, field<0>(a), field<0>(b)), select(condition, field<1>(a), field<1>(b)),
        select(condition, field<2>(a), field<2>(b)), select(condition, field<3>(a), field<3>(b))};
  }
#endif
}

}  // namespace serried
