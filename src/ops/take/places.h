// The way from an operator to a back end's work place by place.
#pragma once

#include "ops/take/row_problems.h"
#include "rows/row_set.h"
#include "serried/context.h"

namespace serried::ops {

/// Visits the places of `near`, and so far writes nothing.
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
