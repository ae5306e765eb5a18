#include "ops/reduce/cpu/reducer.h"

namespace serried::cpu {
namespace {

template <class Reducer, bool kPlain>
struct Stores {
  using State = typename Reducer::State;
  using Result = ResultOf<Reducer>;

  static void rows(const Source& source, const Target& target, const RowBatch& rows,
                   int64_t feature, const std::byte* states) {
    const auto reducer = make_reducer<Reducer>(target.parameter);
    for (int i = 0; i < rows.count; ++i) {
      store_result<Result, kPlain>(reducer, reinterpret_cast<const State*>(states)[i],
                                   rows.lengths[i], source, target, rows.first_row + i, feature);
    }
  }

  static void features(const Source& source, const Target& target, int64_t row, int64_t length,
                       int64_t feature, int width, const std::byte* states) {
    const auto reducer = make_reducer<Reducer>(target.parameter);
    for (int i = 0; i < width; ++i) {
      store_result<Result, kPlain>(reducer, reinterpret_cast<const State*>(states)[i], length,
                                   source, target, row, feature + i);
    }
  }
};

/// Turns `width` states into adjacent results.
template <class Reducer>
void finish_states(double parameter, const std::byte* states, int64_t length, int width,
                   void* results) {
  const auto reducer = make_reducer<Reducer>(parameter);
  for (int i = 0; i < width; ++i) {
    const auto state = reinterpret_cast<const typename Reducer::State*>(states)[i];
    static_cast<ResultOf<Reducer>*>(results)[i] =
        reducer.finish(state, reducer.counted(state, length));
  }
}

}  // namespace

ErasedReducer::ErasedReducer(const ReduceProblem& problem, std::size_t i)
    : source_(problem.source),
      target_(problem.targets[i]),
      work_(problem.reducers[i].work),
      skips_nan_(problem.reducers[i].skip_nan),
      loops_(reducer_loops(problem.reducers[i])) {
  visit_reducer(problem.reducers[i], [&]<class Reducer>(Reducer reducer) {
    state_bytes_ = sizeof reducer.identity();
    const bool plain = problem.is_plain(i) && target_.dtype == kDTypeOf<ResultOf<Reducer>>;
    const bool is_direct = plain && !target_.replaces_empty;
    store_rows_ = is_direct ? Stores<Reducer, true>::rows : Stores<Reducer, false>::rows;
    store_features_ =
        is_direct ? Stores<Reducer, true>::features : Stores<Reducer, false>::features;
    const bool narrows = kSame<ResultOf<Reducer>, float> && is_floating(target_.dtype) && !plain;
    if (!problem.is_plain(i) || target_.feature_strides.along[0] != 1 || !(plain || narrows))
      return;
    finish_ = finish_states<Reducer>;
    if (narrows) narrow_ = cast_loop(DType::float32, target_.dtype);
  });
}

void ErasedReducer::store_features(int64_t row, int64_t length, int64_t feature, int width,
                                   const std::byte* states) const {
  if (finish_ == nullptr || (target_.replaces_empty && (length == 0 || skips_nan_)))
    return store_features_(source_, target_, row, length, feature, width, states);
  void* first = static_cast<std::byte*>(target_.data) +
                (row * target_.row_strides.along[0] + feature) * info(target_.dtype).bytes;
  if (narrow_ == nullptr) return finish_(target_.parameter, states, length, width, first);
  std::array<float, kPanelFeatures> results;  // NOLINT(*-member-init)
  finish_(target_.parameter, states, length, width, results.data());
  narrow_(results.data(), width, first, 1, Rounding::nearest);
}

}  // namespace serried::cpu
