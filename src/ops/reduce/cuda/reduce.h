// Reductions on a GPU.
#pragma once

#include "ops/reduce/problem.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::cuda {

void reduce(const ReduceProblem& problem, const Context& context);

/// The kernels that reduce() would run. Needs no GPU.
Program reduce_program(const ReduceProblem& problem);

}  // namespace serried::cuda
