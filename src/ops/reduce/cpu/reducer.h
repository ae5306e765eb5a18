// One reducer of a problem, with its types erased.
#pragma once

#include <cstddef>

#include "ops/reduce/cpu/loops.h"
#include "ops/reduce/problem.h"
#include "scalar/order.h"

namespace serried::cpu {

class ErasedReducer {
 public:
  ErasedReducer(const ReduceProblem& problem, std::size_t i);

  [[nodiscard]] DType work() const { return work_; }
  [[nodiscard]] std::size_t state_bytes() const { return state_bytes_; }

  void fold_chunk(const std::byte* values, int length, int64_t index, std::byte* state) const {
    loops_.fold_chunk(target_.parameter, values, length, index, state);
  }

  void fold_rows(const std::byte* values, const RowBatch& rows, std::byte* states) const {
    loops_.fold_rows(target_.parameter, values, rows, states);
  }

  /// Folds `length` vectors of `width` values into `width` states. `read(i)` gives vector i.
  /// `lanes` has room for kLanes vectors of states, and the first of them is the result.
  template <class Read>
  void fold_vectors(int length, int64_t index, int width, std::byte* lanes, Read read) const {
    fold_across(length, width, lanes, [&](std::byte* states, int i) {
      loops_.step(target_.parameter, states, read(i), index + i, width);
    });
  }

  /// Likewise for the results of chunks, which lie `pitch` bytes apart.
  void fold_states(const std::byte* states, std::size_t pitch, int length, int width,
                   std::byte* lanes) const {
    fold_across(length, width, lanes,
                [&](std::byte* into, int i) { loops_.combine(into, states + i * pitch, width); });
  }

  /// Stores one feature of each row.
  void store_rows(const RowBatch& rows, int64_t feature, const std::byte* states) const {
    store_rows_(source_, target_, rows, feature, states);
  }

  /// Stores `width` features of one row, from `feature` on.
  void store_features(int64_t row, int64_t length, int64_t feature, int width,
                      const std::byte* states) const {
    store_features_(source_, target_, row, length, feature, width, states);
  }

 private:
  template <class Step>
  void fold_across(int length, int width, std::byte* lanes, Step step) const {
    const LanePanel panel(loops_, state_bytes_, length, width, lanes);
    for (int i = 0; i < length; ++i) step(panel.states_for(i), i);
    panel.join();
  }

  const Source& source_;
  const Target& target_;
  DType work_;
  ReducerLoops loops_;
  std::size_t state_bytes_ = 0;
  void (*store_rows_)(const Source&, const Target&, const RowBatch&, int64_t,
                      const std::byte*) = nullptr;
  void (*store_features_)(const Source&, const Target&, int64_t, int64_t, int64_t, int,
                          const std::byte*) = nullptr;
};

}  // namespace serried::cpu
