// Names a reducer and its working type at run time.
#pragma once

#include <optional>

#include <string_view>

#include "scalar/reducers.h"

namespace serried {

struct ReducerChoice {
  uint8_t index;  ///< In AllReducers.
  DType work;     ///< float32, float64, int64 or uint64.
  bool skip_nan;
};

/// Picks the working type for values of dtype `input` and, if the caller chose one, a `result`
/// dtype.
ReducerChoice choose_reducer(std::string_view name, DType input, std::optional<DType> result,
                             bool skip_nan);

/// The result's dtype when the caller chooses none.
DType default_result_dtype(ReducerChoice choice, DType input);

/// The min or max of no integers is the limit of their own dtype, and not of the working type. This
/// gives that limit in the `result` dtype, or nothing where converting gives it already.
std::optional<uint64_t> own_limit_bits(ReducerChoice choice, DType input, DType result);

template <template <class> class Reducer, class Visit>
void visit_work_type(ReducerChoice choice, Visit visit) {
  if (choice.work == DType::float32) {
    return choice.skip_nan ? visit(SkipNan<Reducer<float>>{}) : visit(Reducer<float>{});
  }
  if (choice.work == DType::float64) {
    return choice.skip_nan ? visit(SkipNan<Reducer<double>>{}) : visit(Reducer<double>{});
  }
  if constexpr (Reducer<float>::kArithmetic != Arithmetic::real) {
    if (choice.work == DType::int64) return visit(Reducer<int64_t>{});
    return visit(Reducer<uint64_t>{});
  }
}

/// Calls `visit` with a value of the chosen reducer's type.
template <class Visit>
void visit_reducer(ReducerChoice choice, Visit visit) {
  [&]<template <class> class... Reducers>(ReducerList<Reducers...>) {
    int index = 0;
    ((index++ == choice.index ? visit_work_type<Reducers>(choice, visit) : void()), ...);
  }(AllReducers{});
}

/// As visit_reducer(), if it is one of `Known` and skips no NaNs. Others need not compile.
template <template <class> class... Known, class Visit>
void visit_reducer_among(ReducerChoice choice, Visit visit) {
  visit_reducer(choice, [&]<class Reducer>(Reducer reducer) {
    if constexpr ((kSame<Reducer, Known<typename Reducer::Value>> || ...)) visit(reducer);
  });
}

}  // namespace serried
