#include "bindings/arguments.h"

namespace serried::python {

Ragged read_rows(Call& call, nb::handle x) {
  static const nb::handle values = intern("_values");
  static const nb::handle offsets = intern("_offsets");
  static nb::handle ragged;
  if (!ragged) ragged = import_from("serried._ragged", "Ragged");
  if (!nb::isinstance(x, ragged))
    fail<TypeError>("x has type ", type_of(x), ", but must be a Ragged");
  return {call.input(x.attr(values), "values"), call.input(x.attr(offsets), "offsets")};
}

Scalar read_scalar(nb::handle object, Label label) {
  // NumPy's scalars become Python's. Arrays stay out: reading one could wait for a GPU.
  const bool from_numpy = nb::isinstance(object, nb::module_::import_("numpy").attr("generic"));
  const nb::object number = from_numpy ? object.attr("item")() : nb::borrow(object);
  if (PyLong_Check(number.ptr()) == 0 && PyFloat_Check(number.ptr()) == 0) {
    fail<TypeError>(label, " is ", repr_of(object), ", but must be a number");
  }
  if (PyLong_Check(number.ptr()) != 0) {
    const nb::int_ integer(number);
    if (std::int64_t small = 0; nb::try_cast(integer, small)) return small;
    if (std::uint64_t large = 0; nb::try_cast(integer, large)) return large;
    fail<ValueError>(label, " is ", repr_of(object), ", which does not fit in 64 bits");
  }
  return nb::cast<double>(number);
}

}  // namespace serried::python
