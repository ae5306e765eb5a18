// The classes that arguments are told apart by, and which objects count as lists.
#pragma once

#include "bindings/library.h"

namespace serried::python {

/// With the fields that hold their arrays.
struct Classes {
  nb::handle ragged = import_from("serried._ragged", "Ragged");
  nb::handle padded = import_from("serried._padded", "Padded");
  nb::handle batch = import_from("serried._batch", "Batch");
  nb::handle lookup = import_from("serried._lookup", "Lookup");
  nb::handle call_with_lookups = import_from("serried._lookup_calls", "call_with_lookups");
  nb::handle slot = import_from("serried._update", "Slot");
  nb::handle per_row = import_from("serried._rows", "PerRow");
  nb::handle only = import_from("serried._update", "Only");
  nb::handle numpy_scalar = import_from("numpy", "generic");
  nb::handle is_listing = import_from("serried._inputs", "is_listing");
  nb::handle default_axis = import_from("serried._rows", "LAST");
  nb::handle values = intern("_values");
  nb::handle offsets = intern("_offsets");
  nb::handle data = intern("_data");
  nb::handle lengths = intern("_lengths");
  nb::handle is_bounded = intern("_is_bounded");
  nb::handle imported = intern("_imported");
};

const Classes& classes();

inline bool is_a(nb::handle object, nb::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

/// Of arrays that are known to go together. A bounded one may have a longer buffer than its rows.
nb::object new_ragged(nb::handle values, nb::handle offsets, bool is_bounded);
nb::object new_padded(nb::handle data, nb::handle lengths);

/// A plain Ragged or Padded with the rows of `model`, over other elements.
nb::object in_rows_of(nb::handle model, nb::handle elements);

/// Its ImportedBatch. None if it is no Batch, or one of tensors that are being traced.
inline nb::object described_batch(nb::handle object) {
  return is_a(object, classes().batch) ? nb::object(object.attr(classes().imported)) : nb::none();
}

/// By the rule in _inputs.py. An iterator will not do for an output, which is returned.
bool is_listing(nb::handle object, bool takes_iterators);

}  // namespace serried::python
