// One reducer's share of a call, and how it mends states that have left the range.
#pragma once

#include "ops/reduce/cpu/reducer.h"

namespace serried::cpu {

/// Neighbouring features that one task takes.
struct Panel {
  int64_t first;
  int width;
};

class Pass {
 public:
  Pass(const ReduceProblem& problem, std::size_t i, bool adds_links);

  /// Where the result of a chunk of a long row waits.
  [[nodiscard]] std::byte* slot(Extent row, int64_t chunk, int64_t feature) const {
    const int64_t state = (first_slot(row) + chunk) * source_.features + feature;
    return chunk_states_.get() + state * reducer.chunk_state_bytes();
  }

  /// Folds again the lines of a piece whose `states` are unsound, and overwrites their results or
  /// slots. `extent` is the whole row's.
  void rescue(const std::byte* states, int64_t row, Extent extent, int64_t index,
              Panel panel) const {
    reducer.for_each_unsound(states, panel.width,
                             [&](int i) { refold(row, extent, index, panel.first + i); });
  }

  /// Likewise for one line.
  void refold(int64_t row, Extent extent, int64_t index, int64_t feature) const;

  ErasedReducer reducer;
  Reader reader;

 private:
  [[nodiscard]] const std::byte* read_line(int64_t row, Extent own, int64_t index,
                                           int64_t feature) const;

  const Source& source_;
  const Linking* linking_;
  bool adds_links_;
  Zeroed<std::byte> chunk_states_;  ///< [slot][feature]
};

}  // namespace serried::cpu
