// Select and place jobs, as the back ends take them.
#pragma once

#include "base/table.h"
#include "ops/select/selection.h"
#include "ops/take/rules.h"

namespace serried {

// Each table is null unless those rows are a Batch's.

struct SelectProblem {
  Selection selection;
  const Table* source_table;
  const Table* values_table;
};

struct PlaceProblem {
  PlaceJob job;
  const Table* near_table;
  const Table* indices_table;
  const Table* far_table;
};

}  // namespace serried
