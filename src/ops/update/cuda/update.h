// Custom updates on a GPU.
#pragma once

#include "ops/update/plan.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::cuda {

/// Has NVRTC read the body alone, which is quick: its kernel depends on the jobs it will run with.
/// Throws jit::Rejected if the code is wrong.
void prepare_update(const update::BodySource& body);

/// The kernel of the first stage and, if there are reductions, that of the others.
std::vector<Program> update_programs(const update::Bodies& bodies);

/// `numbers` holds those of all the jobs.
void run_update(const update::Schedule& schedule, const Table& numbers, const Context& context);

}  // namespace serried::cuda
