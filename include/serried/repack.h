// From one layout of rows to another. The offsets or lengths of `out` are written too, and elements
// are converted to its dtype as by cast().
#pragma once

#include "serried/context.h"
#include "serried/rows.h"

namespace serried {

struct PadOptions {
  Scalar fill = std::int64_t{0};
  /// Refuses a row that is longer than the capacity, which waits for a GPU. Otherwise it is cut.
  bool check = true;
};

void to_padded(const Ragged& x, const Padded& out, const PadOptions& options = {},
               const Context& context = {});

/// The values of `out` must have room for full rows: their number times their capacity.
void to_ragged(const Padded& x, const Ragged& out, const Context& context = {});

/// Each tensor becomes one row, in row-major order. The offsets of `out` must be contiguous.
void to_ragged(const Batch& x, const Ragged& out, const Context& context = {});

}  // namespace serried
