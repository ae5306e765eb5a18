// A checked scan or softmax, and the back ends' entries for it.
#pragma once

#include "ops/reduce/reducer_choice.h"
#include "ops/scan/decay.h"
#include "rows/row_set.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried {

struct ScanProblem {
  enum class Kind : unsigned char { scan, decayed_sum, softmax, log_softmax };

  Kind kind;
  ReducerChoice reducer;  ///< The other kinds use only its working type.
  ScanMode mode;
  ScanLayout layout;
  const Table* in_table;
  const Table* out_table;
  bool fills_empty_rows;  ///< Whether a softmax has an `empty`.
  double decay;
  std::optional<RowMemory> decays{};  ///< Instead of `decay`.
  const Table* decay_table = nullptr;

  static bool is_softmax(Kind kind) { return kind >= Kind::softmax; }
  [[nodiscard]] bool is_softmax() const { return is_softmax(kind); }
};

/// visit_reducer() for the reducers that have a scan.
template <class Visit>
void visit_scan_reducer(ReducerChoice choice, Visit visit) {
  visit_reducer_among<Sum, Prod, Min, Max>(choice, visit);
}

/// Calls `visit` with a blank rule of the type that a decayed sum has.
template <class Visit>
void visit_decay_type(const ScanProblem& problem, Visit visit) {
  const auto in_type = [&]<class Real>(Real) {
    problem.decays ? visit(VaryingDecay<Real>{}) : visit(SteadyDecay<Real>{});
  };
  problem.reducer.work == DType::float32 ? in_type(float{}) : in_type(double{});
}

/// Calls `visit` with the rule of a decayed sum.
template <class Visit>
void visit_decay(const ScanProblem& problem, Visit visit) {
  visit_decay_type(problem, [&]<class Rule>(Rule rule) {
    if constexpr (!Rule::kVaries) rule = Rule::of(convert<typename Rule::Value>(problem.decay));
    visit(rule);
  });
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
