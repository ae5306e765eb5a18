// What the host hands to the copy kernel.
#pragma once

#include "cuda/tuning.h"
#include "rules/copy_layouts.h"
#include "rules/panels.h"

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
