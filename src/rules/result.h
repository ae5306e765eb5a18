// How a reducer's final state becomes an element of the output.
#pragma once

#include "rules/convert.h"
#include "rules/rows.h"

namespace serried {

/// One reducer's output and options. Its strides run along the axes of the Source.
struct Target {
  void* data;
  Strides row_strides;
  Strides feature_strides;
  double parameter;     ///< For reducers that have one.
  uint64_t empty_bits;  ///< An empty row's result, in `dtype`, if `replaces_empty`.
  DType dtype;
  bool replaces_empty;

  [[nodiscard]] int64_t offset(const Source& source, int64_t row, int64_t feature) const {
    return source.row_axes.offset(source.result_row(row), row_strides) +
           source.feature_axes.offset(feature, feature_strides);
  }
};

template <class Reducer>
Reducer make_reducer(double parameter) {
  Reducer reducer;
  if constexpr (requires { reducer.parameter; }) {
    reducer.parameter = static_cast<typename Reducer::Value>(parameter);
  }
  return reducer;
}

template <class Stored, class Result>
void store_as(const Target& target, int64_t offset, Result result, bool empty) {
  Stored replacement;
  SERRIED_LIBC(memcpy)(&replacement, &target.empty_bits, sizeof(Stored));
  static_cast<Stored*>(target.data)[offset] =
      empty && target.replaces_empty ? replacement : convert<Stored>(result);
}

template <class Result>
__attribute__((noinline)) void store_as_any(const Target& target, int64_t offset, Result result, bool empty) {
  visit_arithmetic(target.dtype, [&](auto stored) {
    store_as<decltype(stored)>(target, offset, result, empty);
  });
}

/// The output's dtype is a run-time value. It is nearly always the result's own or `Element`, the
/// input's, so only those two are inlined.
template <class Element, class Reducer>
void store_result(const Reducer& reducer, const typename Reducer::State& state, int64_t length,
                  const Target& target, int64_t offset) {
  const int64_t count = reducer.counted(state, length);
  auto result = reducer.finish(state, count);
  using Result = decltype(result);
  if (target.dtype == kDTypeOf<Result>) {
    store_as<Result>(target, offset, result, count == 0);
  } else if (target.dtype == kDTypeOf<Element>) {
    store_as<Element>(target, offset, result, count == 0);
  } else {
    store_as_any(target, offset, result, count == 0);
  }
}

}  // namespace serried
