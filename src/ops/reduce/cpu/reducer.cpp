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

}  // namespace

ErasedReducer::ErasedReducer(const ReduceProblem& problem, std::size_t i)
    : source_(problem.source),
      target_(problem.targets[i]),
      work_(problem.reducers[i].work),
      loops_(reducer_loops(problem.reducers[i])) {
  visit_reducer(problem.reducers[i], [&]<class Reducer>(Reducer reducer) {
    state_bytes_ = sizeof reducer.identity();
    const bool plain = problem.is_plain(i) && target_.dtype == kDTypeOf<ResultOf<Reducer>>;
    store_rows_ = plain ? Stores<Reducer, true>::rows : Stores<Reducer, false>::rows;
    store_features_ = plain ? Stores<Reducer, true>::features : Stores<Reducer, false>::features;
  });
}

}  // namespace serried::cpu
