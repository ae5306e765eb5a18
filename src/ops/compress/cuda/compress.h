// Compress on a GPU.
#pragma once

#include "ops/scan/problem.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::cuda {

void compress(const CompressProblem& problem, const Context& context);

Program compress_program(DType dtype, bool has_features, bool mask_has_own_rows);

}  // namespace serried::cuda
