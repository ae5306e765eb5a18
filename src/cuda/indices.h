// Offsets, lengths and row ids on a GPU.
#pragma once

#include "cuda/compiler.h"
#include "rules/index_range.h"
#include "serried/context.h"

namespace serried::cuda {

/// The first position at which the check fails, or -1. Waits for the GPU.
int64_t find_bad_index(const IndexCheck& check, const Context& context);

Program index_program();

}  // namespace serried::cuda
