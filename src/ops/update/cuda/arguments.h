// What the host hands to an update's kernel.
#pragma once

#include "ops/update/tuning.h"

namespace serried::cuda {

struct UpdateArguments {
  update::Stage stage;
  const void* table;
  void* scratch;
  const uint64_t* uploaded_numbers;  ///< Null if they fit in `small_numbers`.
  uint64_t small_numbers[kSmallNumbers];

  [[nodiscard]] const uint64_t* numbers() const {
    return uploaded_numbers != nullptr ? uploaded_numbers : small_numbers;
  }
};

}  // namespace serried::cuda
