// A checked reduction, and the back ends' entries for it.
#pragma once

#include <span>

#include "base/table.h"
#include "ops/reduce/reducer_choice.h"
#include "rows/linking.h"
#include "rows/result.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried {

struct ReduceProblem {
  Source source;
  /// Rows follow each other in memory with one stride, so that a tile is one run of values.
  bool packed;
  const Table* table;  ///< Holds the source's offsets and tables, if they are serried's own.
  std::span<const ReducerChoice> reducers;
  std::span<const Target> targets;  ///< One for each reducer.
  /// If not null, the source has a table's memory, and its places name entries of that.
  const Linking* linking;

  /// Whether target `i` is plain, as store_plain() defines it.
  [[nodiscard]] bool is_plain(std::size_t i) const {
    const Target& target = targets[i];
    if (source.result_rows != nullptr || source.row_axes.count > 1 || source.feature_axes.count > 1)
      return false;
    bool usual = false;
    visit_reducer(reducers[i], [&]<class Reducer>(Reducer) {
      usual = target.dtype == kDTypeOf<ResultOf<Reducer>> ||
              (target.dtype == source.dtype &&
               visit_arithmetic(source.dtype, []<class Element>(Element) {
                 return kMayNarrowTo<Element, Reducer>;
               }));
    });
    return usual;
  }
};

}  // namespace serried

namespace serried::cpu {

void reduce(const ReduceProblem& problem, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

void reduce(const ReduceProblem& problem, const Context& context);

/// The kernels that reduce() would run. Needs no GPU.
Program reduce_program(const ReduceProblem& problem);

}  // namespace serried::cuda
