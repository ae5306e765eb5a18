// Keeping the elements that a mask chooses.
#pragma once

#include "rows/row_map.h"

namespace serried {

struct CompressLayout {
  DirectedRows rows;
  RowMemory in;
  RowMemory mask;
  RowMemory out;  ///< Packed, and filled from its first place on.
  IndexArray out_offsets;
  Divisor features;
  bool mask_has_own_rows;  ///< Other offsets or lengths than `rows`.
};

}  // namespace serried
