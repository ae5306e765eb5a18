// A list of Python arrays, checked and described.
#pragma once

#include <vector>

#include "bindings/library.h"
#include "serried/rows.h"

namespace serried::python {

struct ImportedBatch {
  Batch batch;
  const Library* library;        ///< That of the first array, or null if there is none.
  std::int64_t first_with_grad;  ///< Or -1.
  nb::object owners;             ///< Keeps the memory.

  /// share_memory_() and a resize swap the memory inside a PyTorch storage, and free the old.
  struct HostStorage {
    std::int64_t member;
    nb::object storage;
    void* data;
  };
  std::vector<HostStorage> host_storages;

  /// Throws if one of them has moved. On a GPU this would take longer than the kernels do.
  void check_in_place() const;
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
