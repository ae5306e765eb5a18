#include "cpu/reducer.h"

namespace serried::cpu {
namespace {

template <class Reducer>
void store_rows(const Source& source, const Target& shared_target, std::span<const FinishedRow> rows,
                int64_t first_feature, int width, const std::byte* states) {
  const Target target = shared_target;  // a copy, which the stores cannot alias
  const auto reducer = make_reducer<Reducer>(target.parameter);
  const auto* state = reinterpret_cast<const typename Reducer::State*>(states);
  for (const FinishedRow& row : rows) {
    for (int64_t feature = first_feature; feature < first_feature + width; ++feature) {
      store_result<typename Reducer::Value>(reducer, *state++, row.length, target,
                                            target.offset(source, row.row, feature));
    }
  }
}

}  // namespace

ErasedReducer::ErasedReducer(const Source& source, ReducerChoice choice, const Target& target)
    : source_(source), target_(target), work_(choice.work), loops_(reducer_loops(choice)) {
  visit_reducer(choice, [this](auto reducer) {
    state_bytes_ = sizeof reducer.identity();
    store_ = store_rows<decltype(reducer)>;
  });
}

}  // namespace serried::cpu
