// A checked top-k, sort or quantile, and the back ends' entries for it.
#pragma once

#include "base/message.h"
#include "base/table.h"
#include "ops/select/quantile_rule.h"
#include "ops/select/selection.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried {

/// Checks that the values have an order, and that places in a row fit a key's index.
void check_can_select(const Source& source, Label label);

/// The lines of a source, whole and as yet without outputs.
Selection selection_of(const Source& source, bool largest);

/// Each table is null unless those rows are a Batch's.
struct SelectProblem {
  Selection selection;
  const Table* source_table;
  const Table* values_table;
};

}  // namespace serried

namespace serried::cpu {

void select(const Selection& selection, const Context& context);
void quantile(const Selection& lines, const QuantileRule& rule, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

// These queue the work on the context's stream.
void select(const SelectProblem& problem, const Context& context);
void quantile(Selection selection, const Table* table, const QuantileRule& rule,
              const Context& context);

// These need no GPU.
std::size_t select_scratch_bytes(const Selection& selection);
std::vector<Program> select_programs(const Selection& selection);

}  // namespace serried::cuda
