// Take, put, flat indices and fills, which go place by place: how an operator runs a PlaceJob, and
// the back ends' entries for it.
#pragma once

#include <optional>

#include "base/table.h"
#include "ops/take/rules.h"
#include "rows/row_set.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried {

/// Each table is null unless those rows are a Batch's.
struct PlaceProblem {
  PlaceJob job;
  const Table* near_table;
  const Table* indices_table;
  const Table* far_table;
};

/// Joins adjacent features into the widest elements that their addresses allow.
void widen_elements(PlaceJob& job);

}  // namespace serried

namespace serried::ops {

/// Starts a job over the places of `near`. The caller then says what it reads and writes.
PlaceProblem places_of(const RowSet& near, PlaceJob::Kind kind);

void run_places(PlaceProblem problem, const Context& context);

/// Writes an element's bits inside the rows, outside them, or both.
void fill_rows(const RowSet& rows, std::optional<uint64_t> inside, std::optional<uint64_t> outside,
               const Context& context);

/// The unused places of a Padded are always filled, and those of a Ragged on request.
inline bool fills_outside(const Input& out, bool requested) {
  return std::holds_alternative<Padded>(out) || (requested && std::holds_alternative<Ragged>(out));
}

}  // namespace serried::ops

namespace serried::cpu {

void visit_places(const PlaceJob& job, const Context& context);

struct BadPlace {
  int64_t row;
  int64_t place;
  int64_t index;
};

/// The first index that is neither -1 nor in its row.
std::optional<BadPlace> find_bad_place(const PlaceJob& job, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

void visit_places(const PlaceProblem& problem, const Context& context);

Program place_program(bool indices_have_own_rows, int unit_bytes);

}  // namespace serried::cuda
