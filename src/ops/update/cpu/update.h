// Custom updates on the CPU.
#pragma once

#include "ops/update/plan.h"
#include "serried/context.h"

namespace serried::cpu {

/// Compiles the body's loop on first use. Throws jit::Rejected if the code is wrong.
void prepare_update(const update::BodySource& body);

/// `numbers` holds those of all the jobs.
void run_update(const update::Schedule& schedule, const Table& numbers, const Context& context);

}  // namespace serried::cpu
