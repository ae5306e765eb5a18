// The CPU's inner loops. They are compiled once for each vector unit, and their types are erased,
// so that the code around them is compiled only once.
#pragma once

#include <array>
#include <cstddef>

#include "ops/reduce/reducer_choice.h"
#include "ops/reduce/tuning.h"

namespace serried::cpu {

/// Consecutive rows of at most one chunk each, as places among a tile's values.
struct RowBatch {
  int64_t first_row;
  int count;
  /// Lengths are 0 from `count` up to the next multiple of kLanes.
  std::array<int, kRowsPerBatch> begins;
  std::array<int, kRowsPerBatch> lengths;
};

/// These work on `width` states side by side.
struct StateLoops {
  std::size_t state_bytes;
  void (*reset)(void* states, int width);
  void (*combine)(double parameter, void* states, const void* later_states, int width);
};

struct ReducerLoops {
  // These give states in the order that scalar/order.h fixes. They read whole groups of kLanes
  // values, and so up to kLanes past the end of a piece.
  void (*fold_chunk)(double parameter, const void* values, int length, int64_t index, void* state);
  void (*fold_rows)(double parameter, const void* values, const RowBatch& rows, void* states);
  /// As `fold_chunk`, but gives a state in range. It is null if no state can be unsound.
  void (*refold)(double parameter, const void* values, int length, int64_t index, void* state);

  // These work on `width` states side by side.
  void (*step)(double parameter, void* states, const void* values, int64_t index, int width);
  /// Writes adjacent results, for rows that have `lengths`, or without those, all one `length`.
  void (*finish)(double parameter, const void* states, const int* lengths, int64_t length,
                 int width, void* results);
  bool (*are_sound)(const void* states, int width);
  void (*as_in_range)(const void* states, int width, void* in_range);

  StateLoops plain;
  StateLoops in_range;  ///< For the results of chunks.
};

ReducerLoops reducer_loops(ReducerChoice choice);

/// The lanes in which `width` rows of one length are folded side by side.
class LanePanel {
 public:
  /// `lanes` has room for kLanes vectors of states.
  LanePanel(const StateLoops& loops, int length, int width, std::byte* lanes)
      : loops_(loops),
        lanes_(lanes),
        pitch_(width * loops.state_bytes),
        width_(width),
        used_(length <= kLanes ? 1 : kLanes) {
    loops_.reset(lanes, used_ * width);
  }

  /// The states that take item `i` of each row.
  [[nodiscard]] std::byte* states_for(int i) const { return lanes_ + (i & (used_ - 1)) * pitch_; }

  /// Leaves the results in the first vector.
  void join(double parameter = 0) const {
    for (int half = used_ / 2; half > 0; half /= 2)
      loops_.combine(parameter, lanes_, lanes_ + half * pitch_, half * width_);
  }

 private:
  const StateLoops& loops_;
  std::byte* lanes_;
  std::size_t pitch_;
  int width_;
  int used_;
};

}  // namespace serried::cpu
