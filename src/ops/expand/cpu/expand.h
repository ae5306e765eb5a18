// Expand into packed rows on the CPU.
#pragma once

#include "ops/expand/expansion.h"
#include "serried/context.h"

namespace serried::cpu {

void expand(const Expansion& expansion, const Context& context);

}  // namespace serried::cpu
