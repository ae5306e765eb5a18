// What the host hands to an update's kernel.
#pragma once

#include "ops/update/tuning.h"

namespace serried::cuda {

/// A tile's parts of rows that have several chunks.
struct LongParts {
  static constexpr int kMost = kUpdateTuning.block_tiling.size / kChunk + 2;

  int count;
  RowPart parts[kMost];
};

struct UpdateArguments {
  update::Stage stage;
  const void* table;
  void* scratch;
  LongParts* long_parts;             ///< For each tile, if two jobs run in turn.
  const uint64_t* uploaded_numbers;  ///< Null if they fit in `small_numbers`.
  uint64_t small_numbers[kSmallNumbers];

  [[nodiscard]] const uint64_t* numbers() const {
    return uploaded_numbers != nullptr ? uploaded_numbers : small_numbers;
  }

  [[nodiscard]] update::TaskView view(int64_t task, int tracks) const {
    return {stage.tasks.in(table)[task], tracks, table, numbers(),
            reinterpret_cast<int64_t>(scratch)};
  }
};

}  // namespace serried::cuda
