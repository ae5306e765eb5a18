// Top-k and sort on the CPU.
#pragma once

#include "rules/selection.h"
#include "serried/context.h"

namespace serried::cpu {

void select(const Selection& selection, const Context& context);

}  // namespace serried::cpu
