// One reducer of a problem with its types erased, and the reader that brings it its values.
#pragma once

#include <cstddef>
#include <span>

#include "ops/reduce/cpu/loops.h"
#include "ops/reduce/problem.h"
#include "rows/cpu/run_reader.h"
#include "rows/cpu/spans.h"
#include "rows/rows.h"
#include "scalar/order.h"

namespace serried::cpu {

/// Gives values as the loops want them: adjacent, and in a working type. Each method returns them
/// where they lie if that will do, and else gathers them in `buffer`.
class Reader {
 public:
  Reader(const Source& source, DType work) : source_(source), runs_(source.dtype, work) {}

  [[nodiscard]] int64_t work_bytes() const { return runs_.work_bytes(); }

  /// `count` places of packed rows, from `start` on. The loops may read kLanes more.
  const std::byte* packed(int64_t start, int64_t count, int64_t feature, std::byte* buffer) const {
    return along(0, 0, start, count, feature, buffer,
                 start + count + kLanes <= source_.rows.values);
  }

  /// One chunk of a row that is not packed. The loops may read up to a multiple of kLanes.
  const std::byte* chunk(int64_t row, int64_t index, int count, int64_t feature,
                         std::byte* buffer) const {
    return along(row, 0, index, count, feature, buffer, count % kLanes == 0);
  }

  /// `count` places of any row, from `index` on. They go into `buffer` unless they `may_stay`.
  const std::byte* along(int64_t row, int64_t row_start, int64_t index, int64_t count,
                         int64_t feature, std::byte* buffer, bool may_stay = false) const {
    const Walk& walk = source_.walk_of(row);
    return runs_.read(reinterpret_cast<const std::byte*>(
                          source_.line_address(row, row_start, feature, runs_.element_bytes())),
                      walk.axes, walk.strides, index, count, buffer, may_stay);
  }

  /// `count` features, from `feature` on, of one place in a row.
  const std::byte* across(int64_t row, int64_t row_start, int64_t index, int64_t count,
                          int64_t feature, std::byte* buffer) const {
    return runs_.read(
        first_value(row, row_start) + source_.walk_of(row).offset(index) * runs_.element_bytes(),
        source_.feature_axes, source_.feature_strides, feature, count, buffer, true);
  }

  void prefetch_across(int64_t row, int64_t row_start, int64_t index, int64_t count,
                       int64_t feature) const {
    if (!source_.has_adjacent_features()) return;
    prefetch_bytes(first_value(row, row_start) +
                       (source_.walk_of(row).offset(index) + feature) * runs_.element_bytes(),
                   count * runs_.element_bytes());
  }

 private:
  [[nodiscard]] const std::byte* first_value(int64_t row, int64_t start) const {
    return static_cast<const std::byte*>(source_.first_value(row, start, runs_.element_bytes()));
  }

  const Source& source_;
  RunReader runs_;
};

class ErasedReducer {
 public:
  ErasedReducer(const ReduceProblem& problem, std::size_t i);

  [[nodiscard]] DType work() const { return work_; }
  [[nodiscard]] std::size_t state_bytes() const { return loops_.plain.state_bytes; }
  /// A chunk's state is in range.
  [[nodiscard]] std::size_t chunk_state_bytes() const { return loops_.in_range.state_bytes; }

  /// Calls `visit(i)` for those of `count` states that have to be folded again.
  template <class Visit>
  void for_each_unsound(const std::byte* states, int count, Visit visit) const {
    if (loops_.refold == nullptr || loops_.are_sound(states, count)) return;
    for (int i = 0; i < count; ++i) {
      if (!loops_.are_sound(states + i * state_bytes(), 1)) visit(i);
    }
  }

  void refold(const std::byte* values, int length, int64_t index, std::byte* chunk_state) const {
    loops_.refold(target_.parameter, values, length, index, chunk_state);
  }

  void keep(const std::byte* states, int width, std::byte* chunk_states) const {
    loops_.as_in_range(states, width, chunk_states);
  }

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
    fold_across(loops_.plain, length, width, lanes, [&](std::byte* states, int i) {
      loops_.step(target_.parameter, states, read(i), index + i, width);
    });
  }

  /// As fold_vectors() for more than kLanes vectors, where `step_all()` takes all the steps.
  template <class StepAll>
  void fold_in_lanes(int width, std::byte* lanes, StepAll step_all) const {
    const LanePanel panel(loops_.plain, kChunk, width, lanes);
    step_all();
    panel.join(target_.parameter);
  }

  /// As fold_vectors(), for the results of chunks, which lie `pitch` bytes apart.
  void fold_states(const std::byte* states, std::size_t pitch, int length, int width,
                   std::byte* lanes) const {
    fold_across(loops_.in_range, length, width, lanes, [&](std::byte* into, int i) {
      loops_.in_range.combine(target_.parameter, into, states + i * pitch, width);
    });
  }

  /// Stores one feature of each row.
  void store_rows(const RowBatch& rows, int64_t feature, const std::byte* states) const;

  /// Stores `width` features of each row from `first_row` on, at most kPanelFeatures in all.
  void store_panels(int64_t first_row, std::span<const int> lengths, int64_t feature, int width,
                    const std::byte* states) const;

  /// Likewise for one row, from states in range.
  void store_joined(int64_t row, int64_t length, int64_t feature, int width,
                    const std::byte* chunk_states) const {
    store_joined_(source_, target_, row, length, feature, width, chunk_states);
  }

 private:
  void store_features(int64_t row, int64_t length, int64_t feature, int width,
                      const std::byte* states) const;

  /// Stores `count` adjacent results, from the element at `offset` on.
  void finish(int64_t offset, const std::byte* states, const int* lengths, int64_t length,
              int count) const;

  template <class Step>
  void fold_across(const StateLoops& loops, int length, int width, std::byte* lanes,
                   Step step) const {
    const LanePanel panel(loops, length, width, lanes);
    for (int i = 0; i < length; ++i) step(panel.states_for(i), i);
    panel.join(target_.parameter);
  }

  const Source& source_;
  const Target& target_;
  DType work_;
  bool skips_nan_;
  ReducerLoops loops_;
  void (*store_rows_)(const Source&, const Target&, const RowBatch&, int64_t,
                      const std::byte*) = nullptr;
  void (*store_features_)(const Source&, const Target&, int64_t, int64_t, int64_t, int,
                          const std::byte*) = nullptr;
  decltype(store_features_) store_joined_ = nullptr;
  bool is_finished_in_vectors_ = false;  ///< Where the results are adjacent.
  bool ignores_length_ = false;          ///< Whether finishing does.
  CastLoop narrow_ = nullptr;            ///< If they are halves.
};

}  // namespace serried::cpu
