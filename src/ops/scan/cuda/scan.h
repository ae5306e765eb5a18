// Scans and softmax on a GPU.
#pragma once

#include "ops/scan/problem.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::cuda {

void scan(const ScanProblem& problem, const Context& context);

std::vector<Program> scan_programs(const ScanProblem& problem);

}  // namespace serried::cuda
