#include "ops/copy/copy.h"

#include "ops/copy/tuning.h"

namespace serried::ops {
namespace {

thread_local std::vector<CopyStep> last_steps;
thread_local bool last_scaled = false;

}  // namespace

const CopyTuning& copy_tuning(Device device) {
  return device.is_cuda() ? cuda::kCopyTuning : cpu::kCopyTuning;
}

void run_copy(const CopyProblem& problem, const Context& context) {
  last_steps = problem.plan.steps;
  last_scaled = problem.call.scaled;
  context.device.is_cuda() ? cuda::copy(problem, context) : cpu::copy(problem, context);
}

std::vector<cuda::Program> last_copy_programs() {
  return cuda::copy_programs(last_steps, last_scaled);
}

}  // namespace serried::ops
