// A list of Python arrays, checked and described.
#pragma once

#include "bindings/library.h"
#include "serried/rows.h"

namespace serried::python {

struct ImportedBatch {
  Batch batch;
  const Library* library;        ///< That of the first array, or null if there is none.
  std::int64_t first_with_grad;  ///< Or -1.
  nb::object owners;             ///< Keeps the memory.
};

enum class Hold : unsigned char {
  /// Enough for one call.
  arrays,
  /// A PyTorch tensor lets go of its storage on `t.data = ...`, so a Batch holds the storage too.
  storage,
};

/// Errors call the arrays `name[i]`.
ImportedBatch import_batch(nb::handle arrays, const char* name, Hold hold);

}  // namespace serried::python
