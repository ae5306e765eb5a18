// A checked reduction, as both back ends take it.
#pragma once

#include <span>

#include "core/reducer_choice.h"
#include "rules/result.h"

namespace serried {

/// How many reducers may share a pass. Their Targets must fit in a kernel's arguments.
constexpr int kMaxReducers = 16;

struct ReduceProblem {
  Source source;
  /// Rows follow each other in memory with one stride, so that a tile is one run of values.
  bool packed;
  std::span<const ReducerChoice> reducers;
  std::span<const Target> targets;  ///< One for each reducer.
};

}  // namespace serried
