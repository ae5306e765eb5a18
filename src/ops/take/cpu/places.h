// Take, put, flat indices and fills on the CPU.
#pragma once

#include <optional>

#include "ops/take/rules.h"
#include "serried/context.h"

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
