// How a reducer's final state becomes an element of the output.
#pragma once

#include "rows/rows.h"
#include "scalar/convert.h"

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

  /// In elements.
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

/// Stores with any dtype, strides and options. It is not inlined, so that kernels compile quickly.
template <class Result>
__attribute__((noinline)) void store_anywhere(const Source& source, const Target& target,
                                              int64_t row, int64_t feature, Result result,
                                              bool empty) {
  const int64_t offset = target.offset(source, row, feature);
  const uint64_t bits =
      empty && target.replaces_empty ? target.empty_bits : convert_to_bits(result, target.dtype);
  store_bits(target.data, offset, bits, target.dtype);
}

template <class Reducer>
using ResultOf = decltype(Reducer{}.finish(Reducer{}.identity(), 0));

/// Whether a reducer's result has the input's dtype by default, although it works in a wider one.
template <class Element, class Reducer>
constexpr bool kMayNarrowTo =
    !kSame<Element, ResultOf<Reducer>> &&
    (Reducer::kSelects || (kIsFloat<ResultOf<Reducer>> && kIsSmallFloat<Element>));

/// A reducer whose plain target replaces the results of empty rows. Others need not look.
template <class Reducer>
struct Replacing : Reducer {
  static constexpr bool kReplacesEmpty = true;
};

/// A plain target has one stride for rows and one for features, and has the dtype of the reducer's
/// own result or, if that may narrow to it, of the input, `Element`. This stores the results of
/// `kCount` adjacent features, at an address that is a multiple of their size.
template <class Element, int kCount, class Reducer>
void store_plain(const Reducer& reducer, const typename Reducer::State* states, int64_t length,
                 const Target& target, int64_t row, int64_t feature) {
  const auto store_as = [&]<class Stored>(Stored* data) {
    struct alignas(kCount * sizeof(Stored)) Results {
      Stored at[kCount];
    } results;
    for (int i = 0; i < kCount; ++i) {
      const int64_t count = reducer.counted(states[i], length);
      results.at[i] = convert<Stored>(reducer.finish(states[i], count));
      if constexpr (requires { Reducer::kReplacesEmpty; }) {
        if (count == 0) SERRIED_LIBC(memcpy)(&results.at[i], &target.empty_bits, sizeof(Stored));
      }
    }
    data += row * target.row_strides.along[0] + feature * target.feature_strides.along[0];
    if constexpr (kCount == 1) {
      *data = results.at[0];
    } else {
      *reinterpret_cast<Results*>(data) = results;
    }
  };
  using Result = ResultOf<Reducer>;
  if constexpr (kMayNarrowTo<Element, Reducer>) {
    if (target.dtype != kDTypeOf<Result>) return store_as(static_cast<Element*>(target.data));
  }
  store_as(static_cast<Result*>(target.data));
}

template <class Element, bool kPlain, class Reducer>
void store_result(const Reducer& reducer, const typename Reducer::State& state, int64_t length,
                  const Source& source, const Target& target, int64_t row, int64_t feature) {
  if constexpr (kPlain) {
    store_plain<Element, 1>(reducer, &state, length, target, row, feature);
  } else {
    const int64_t count = reducer.counted(state, length);
    store_anywhere(source, target, row, feature, reducer.finish(state, count), count == 0);
  }
}

}  // namespace serried
