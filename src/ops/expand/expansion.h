// Expand into a Ragged whose values follow each other: each place gets the bytes of its row's
// entry.
#pragma once

#include "rows/tiles.h"

namespace serried {

struct Expansion {
  Rows rows;
  int64_t entries;     ///< The address of the first row's.
  int64_t entry_step;  ///< In bytes.
  int64_t entry_bytes;
  int64_t values;  ///< The address of the first place.
};

}  // namespace serried
