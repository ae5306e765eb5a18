// Top-k and sort on the CPU.
#pragma once

#include "ops/select/selection.h"
#include "serried/context.h"

namespace serried::cpu {

void select(const Selection& selection, const Context& context);

}  // namespace serried::cpu
