// Scans and softmax on the CPU.
#pragma once

#include "ops/scan/problem.h"
#include "serried/context.h"

namespace serried::cpu {

void scan(const ScanProblem& problem, const Context& context);

}  // namespace serried::cpu
