// The copy engine on a GPU.
#pragma once

#include "ops/copy/plan.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::cuda {

/// Queues the work on the context's stream: one launch for each step, and four more for a RowJoin.
void copy(const CopyProblem& problem, const Context& context);

/// The kernels that copy() launches for these steps, but for those of index_program().
std::vector<Program> copy_programs(std::span<const CopyStep> steps, bool scaled);

}  // namespace serried::cuda
