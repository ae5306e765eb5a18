// A list of Python arrays, checked and described.
#pragma once

#include <vector>

#include "bindings/library.h"
#include "core/packed_layout.h"

namespace serried::python {

struct ImportedBatch {
  Batch batch;
  const Library* library;        ///< That of the first array, or null if there is none.
  std::int64_t first_with_grad;  ///< Or -1.
  std::int64_t first_read_only;  ///< Or -1.
  nb::object owners;             ///< Keeps the memory.
  /// The PyTorch tensors to mark when all are written. A view stands for those after it of its
  /// base.
  nb::list versioned;

  /// share_memory_() and a resize swap the memory inside a PyTorch storage, and free the old.
  struct HostStorage {
    std::int64_t member;
    nb::object storage;
    void* data;
  };
  std::vector<HostStorage> host_storages;

  /// Throws if one of them has moved. On a GPU this would take longer than the kernels do.
  void check_in_place(const char* name) const;
};

enum class Hold : unsigned char {
  /// Enough for one call.
  arrays,
  /// A PyTorch tensor lets go of its storage on `t.data = ...`, so a Batch holds the storage too.
  storage,
};

/// What an argument is to a call.
enum class Role : unsigned char {
  input,
  output,
  /// Outputs, among which None skips one.
  parts,
};

/// Errors call the arrays `name[i]`.
ImportedBatch import_batch(nb::handle arrays, const char* name, Hold hold, Role role);

/// A new Batch, as the package takes it: its one buffer, and its PackedLayout.
nb::object packed_batch(nb::handle buffer, std::shared_ptr<const PackedLayout> layout);

}  // namespace serried::python
