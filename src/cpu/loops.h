// The CPU's inner loops. They are compiled once for each vector unit, and their types are erased, so
// that the code around them is compiled only once.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/reducer_choice.h"

namespace serried::cpu {

/// A row of at most one chunk, or one chunk of a row, in the reducer's working type.
struct Piece {
  const void* values;
  int64_t index;  ///< Of the first value, in its row.
  int length;
};

struct ReducerLoops {
  /// Gives each piece's state, in the order that rules/order.h fixes.
  void (*fold_pieces)(double parameter, std::span<const Piece> pieces, void* states);

  // These work on `width` states side by side.
  void (*reset)(void* states, int width);
  void (*step)(double parameter, void* states, const void* values, int64_t index, int width);
  void (*combine)(void* states, const void* later_states, int width);
};

ReducerLoops reducer_loops(ReducerChoice choice);

/// Converts `count` elements that lie `stride` apart into adjacent ones of a working type.
using GatherLoop = void (*)(const void* from, int64_t stride, int64_t count, void* to);
GatherLoop gather_loop(DType from, DType work);

/// The vector units that this build and this CPU both have. The one in use comes first.
std::vector<std::string> vector_units();

/// For tests: keeps to one of vector_units(), or to the best if `name` is empty.
void use_vector_unit(const std::string& name);

}  // namespace serried::cpu
