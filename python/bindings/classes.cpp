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
  // A slot or a per_row() is spared the call.
  return nb::hasattr(object, "__iter__") && classes().is_listing(object).is(Py_True);
}

}  // namespace serried::python
