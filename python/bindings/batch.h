// A list of Python arrays, checked and described.
#pragma once

#include "bindings/holding.h"
#include "rows/packed_layout.h"

namespace serried::python {

struct ImportedBatch {
  Batch batch;
  Holding holding;
};

/// What an argument is to a call.
enum class Role : unsigned char {
  input,
  /// An input of any integer dtype.
  indices,
  output,
  /// Outputs, among which None skips one.
  parts,
};

constexpr bool is_input(Role role) { return role == Role::input || role == Role::indices; }

/// A tuple, as another thread could change a list while the GIL is released.
inline nb::tuple frozen(nb::handle listed) {
  PyObject* entries = PySequence_Tuple(listed.ptr());
  if (entries == nullptr) throw nb::python_error();
  return nb::steal<nb::tuple>(entries);
}

/// With `has_gaps`, None leaves a position without a tensor.
Batch import_members(const nb::tuple& members, const char* name, bool has_gaps, Holding& holding);

/// Errors call the arrays `name[i]`.
ImportedBatch import_batch(nb::handle arrays, const char* name, Hold hold, Role role);

/// A new Batch of the package's, in one buffer.
nb::object packed_batch(nb::handle buffer, std::shared_ptr<const PackedLayout> layout);

}  // namespace serried::python
