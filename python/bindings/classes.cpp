#include "bindings/classes.h"

#include "bindings/arguments.h"

namespace serried::python {
namespace {

/// Without its `__init__`, and so with empty slots.
nb::object instance_of(nb::handle type) {
  PyObject* made = PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0);
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

}  // namespace

const Classes& classes() {
  // Not a guarded static: importing may hand the GIL to a thread that would then wait at the guard.
  static const Classes* found = nullptr;
  if (found == nullptr) found = new Classes;
  return *found;
}

nb::object new_ragged(nb::handle values, nb::handle offsets, bool is_bounded) {
  const Classes& known = classes();
  nb::object rows = instance_of(known.ragged);
  nb::setattr(rows, known.values, values);
  nb::setattr(rows, known.offsets, offsets);
  nb::setattr(rows, known.is_bounded, nb::bool_(is_bounded));
  return rows;
}

nb::object new_padded(nb::handle data, nb::handle lengths) {
  nb::object rows = instance_of(classes().padded);
  nb::setattr(rows, classes().data, data);
  nb::setattr(rows, classes().lengths, lengths);
  return rows;
}

nb::object in_rows_of(nb::handle model, nb::handle elements) {
  const Classes& known = classes();
  if (is_a(model, known.padded)) return new_padded(elements, model.attr(known.lengths));
  return new_ragged(elements, model.attr(known.offsets),
                    nb::cast<bool>(model.attr(known.is_bounded)));
}

bool is_listing(nb::handle object, bool takes_iterators) {
  if (is_list_or_tuple(object)) return true;
  if (PyIter_Check(object.ptr()) != 0) return takes_iterators;
  // A slot or a per_row() is spared the call.
  return nb::hasattr(object, "__iter__") && classes().is_listing(object).is(Py_True);
}

}  // namespace serried::python
