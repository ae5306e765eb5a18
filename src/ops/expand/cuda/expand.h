// Expand into packed rows on a GPU.
#pragma once

#include "ops/expand/expansion.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::cuda {

void expand(const Expansion& expansion, const Context& context);

Program expand_program(int unit_bytes);

}  // namespace serried::cuda
