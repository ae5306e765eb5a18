// Expand into packed rows on the CPU.
#pragma once

#include "rules/expansion.h"
#include "serried/context.h"

namespace serried::cpu {

void expand(const Expansion& expansion, const Context& context);

}  // namespace serried::cpu
