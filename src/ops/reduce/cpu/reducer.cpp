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
      skips_nan_(problem.reducers[i].skip_nan),
      loops_(reducer_loops(problem.reducers[i])) {
  visit_reducer(problem.reducers[i], [&]<class Reducer>(Reducer) {
    store_joined_ = Stores<InRange<Reducer>, false>::features;
    const bool plain = problem.is_plain(i) && target_.dtype == kDTypeOf<ResultOf<Reducer>>;
    const bool is_direct = plain && !target_.replaces_empty;
    store_rows_ = is_direct ? Stores<Reducer, true>::rows : Stores<Reducer, false>::rows;
    store_features_ =
        is_direct ? Stores<Reducer, true>::features : Stores<Reducer, false>::features;
    const bool narrows = kSame<ResultOf<Reducer>, float> && is_floating(target_.dtype) && !plain;
    is_finished_in_vectors_ = plain || (narrows && problem.is_plain(i));
    if (narrows) narrow_ = cast_loop(DType::float32, target_.dtype);
  });
  visit_reducer_among<Sum, Min, Max>(problem.reducers[i], [&](auto) { ignores_length_ = true; });
}

void ErasedReducer::finish(int64_t offset, const std::byte* states, const int* lengths,
                           int64_t length, int count) const {
  void* first = static_cast<std::byte*>(target_.data) + offset * info(target_.dtype).bytes;
  if (narrow_ == nullptr)
    return loops_.finish(target_.parameter, states, lengths, length, count, first);
  static_assert(kRowsPerBatch <= kPanelFeatures);
  std::array<float, kPanelFeatures> results;  // NOLINT(*-member-init)
  loops_.finish(target_.parameter, states, lengths, length, count, results.data());
  narrow_(results.data(), count, first, 1, Rounding::nearest);
}

void ErasedReducer::store_rows(const RowBatch& rows, int64_t feature,
                               const std::byte* states) const {
  if (!is_finished_in_vectors_ || target_.row_strides.along[0] != 1 || target_.replaces_empty)
    return store_rows_(source_, target_, rows, feature, states);
  finish(rows.first_row + feature * target_.feature_strides.along[0], states, rows.lengths.data(),
         0, rows.count);
}

void ErasedReducer::store_features(int64_t row, int64_t length, int64_t feature, int width,
                                   const std::byte* states) const {
  if (!is_finished_in_vectors_ || target_.feature_strides.along[0] != 1 ||
      (target_.replaces_empty && (length == 0 || skips_nan_)))
    return store_features_(source_, target_, row, length, feature, width, states);
  finish(row * target_.row_strides.along[0] + feature, states, nullptr, length, width);
}

void ErasedReducer::store_panels(int64_t first_row, std::span<const int> lengths, int64_t feature,
                                 int width, const std::byte* states) const {
  const auto count = static_cast<int>(lengths.size());
  const bool at_once = ignores_length_ && is_finished_in_vectors_ && !skips_nan_ &&
                       target_.feature_strides.along[0] == 1 &&
                       target_.row_strides.along[0] == width;
  if (at_once) finish(first_row * width + feature, states, nullptr, 0, count * width);
  if (at_once && !target_.replaces_empty) return;
  for (int i = 0; i < count; ++i) {
    if (!at_once || lengths[i] == 0)
      store_features(first_row + i, lengths[i], feature, width, states + i * width * state_bytes());
  }
}

}  // namespace serried::cpu
