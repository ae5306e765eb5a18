// The way from any copying operator to a back end's copy engine.
#pragma once

#include "ops/copy/plan.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::ops {

const CopyTuning& copy_tuning(Device device);

void run_copy(const CopyProblem& problem, const Context& context);

/// The GPU kernels for this thread's last copy, wherever that ran.
std::vector<cuda::Program> last_copy_programs();

}  // namespace serried::ops
