// A checked scan or softmax, and the back ends' entries for it.
#pragma once

#include "ops/reduce/reducer_choice.h"
#include "ops/scan/rules.h"
#include "rows/row_set.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried {

struct ScanProblem {
  enum class Kind : unsigned char { scan, softmax, log_softmax };

  Kind kind;
  ReducerChoice reducer;  ///< A softmax uses only its working type.
  ScanMode mode;
  ScanLayout layout;
  const Table* in_table;
  const Table* out_table;
};

/// visit_reducer() for the reducers that have a scan.
template <class Visit>
void visit_scan_reducer(ReducerChoice choice, Visit visit) {
  visit_reducer_among<Sum, Prod, Min, Max>(choice, visit);
}

}  // namespace serried

namespace serried::cpu {

void scan(const ScanProblem& problem, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

void scan(const ScanProblem& problem, const Context& context);

/// Gives false, and does nothing, unless the call suits whole rows. Its one kernel can zero what
/// lies outside the rows too.
bool scan_without_tiles(const ScanProblem& problem, bool fills_outside, const Context& context);

std::vector<Program> scan_programs(const ScanProblem& problem);

}  // namespace serried::cuda
