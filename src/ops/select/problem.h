// A checked top-k or sort, and the back ends' entries for it.
#pragma once

#include "base/table.h"
#include "ops/select/selection.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried {

/// Each table is null unless those rows are a Batch's.
struct SelectProblem {
  Selection selection;
  const Table* source_table;
  const Table* values_table;
};

}  // namespace serried

namespace serried::cpu {

void select(const Selection& selection, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

/// Queues the work on the context's stream.
void select(const SelectProblem& problem, const Context& context);

// These need no GPU.
std::size_t select_scratch_bytes(const Selection& selection);
std::vector<Program> select_programs(const Selection& selection);

}  // namespace serried::cuda
