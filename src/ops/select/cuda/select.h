// Top-k and sort on a GPU.
#pragma once

#include "ops/take/row_problems.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::cuda {

/// Queues the work on the context's stream.
void select(const SelectProblem& problem, const Context& context);

// These need no GPU.
std::size_t select_scratch_bytes(const Selection& selection);
std::vector<Program> select_programs(const Selection& selection);

}  // namespace serried::cuda
