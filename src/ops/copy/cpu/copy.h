// The copy engine on the CPU.
#pragma once

#include "ops/copy/plan.h"
#include "serried/context.h"

namespace serried::cpu {

void copy(const CopyProblem& problem, const Context& context);

}  // namespace serried::cpu
