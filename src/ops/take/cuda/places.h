// Take, put, flat indices and fills on a GPU.
#pragma once

#include "ops/take/row_problems.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::cuda {

void visit_places(const PlaceProblem& problem, const Context& context);

Program place_program(bool indices_have_own_rows);

}  // namespace serried::cuda
