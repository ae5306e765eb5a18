#include "bindings/classes.h"

#include "bindings/arguments.h"

namespace serried::python {

const Classes& classes() {
  // Not a guarded static: importing may hand the GIL to a thread that would then wait at the guard.
  static const Classes* found = nullptr;
  if (found == nullptr) found = new Classes;
  return *found;
}

bool is_listing(nb::handle object, bool takes_iterators) {
  if (is_list_or_tuple(object)) return true;
  if (PyIter_Check(object.ptr()) != 0) return takes_iterators;
  return nb::hasattr(object, "__iter__") && !nb::hasattr(object, "shape") &&
         PyDict_Check(object.ptr()) == 0 && PyUnicode_Check(object.ptr()) == 0 &&
         PyObject_CheckBuffer(object.ptr()) == 0 && PyAnySet_Check(object.ptr()) == 0 &&
         !is_a(object, classes().ragged) && !is_a(object, classes().padded);
}

}  // namespace serried::python
