// Scans and softmax on a GPU.
#pragma once

#include "core/scan_problem.h"
#include "cuda/compiler.h"
#include "serried/context.h"

namespace serried::cuda {

void scan(const ScanProblem& problem, const Context& context);

std::vector<Program> scan_programs(const ScanProblem& problem);

}  // namespace serried::cuda
