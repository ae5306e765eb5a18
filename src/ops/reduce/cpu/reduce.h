// Reductions on the CPU.
#pragma once

#include "ops/reduce/problem.h"
#include "serried/context.h"

namespace serried::cpu {

void reduce(const ReduceProblem& problem, const Context& context);

}  // namespace serried::cpu
