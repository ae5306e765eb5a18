// What the host hands to the copy kernel.
#pragma once

#include "ops/copy/layouts.h"
#include "ops/copy/panels.h"
#include "ops/copy/tuning.h"

namespace serried::cuda {

template <class Layout>
struct CopyArguments {
  Layout layout;
  Panels panels;
  Tiling tiling;
  int64_t path_length;
  CopyCall call;
  const void* uploaded_table;  ///< Null if the table is small.
  alignas(kVectorBytes) char small_table[kSmallTableBytes];

  [[nodiscard]] const void* table() const {
    return uploaded_table != nullptr ? uploaded_table : small_table;
  }
  [[nodiscard]] CopyView view() const { return {table(), call.origin, tiling}; }
};

}  // namespace serried::cuda
