#include "bindings/arguments.h"

#include "bindings/classes.h"

namespace serried::python {
namespace {

/// NumPy's scalars become Python's. Arrays stay as they are: reading one could wait for a GPU.
nb::object plain(nb::handle object) {
  if (PyLong_Check(object.ptr()) != 0 || PyFloat_Check(object.ptr()) != 0)
    return nb::borrow(object);
  return is_a(object, classes().numpy_scalar) ? object.attr("item")() : nb::borrow(object);
}

}  // namespace

std::int64_t read_integer(nb::handle object, Label label) {
  const nb::object number = plain(object);
  std::int64_t integer = 0;
  if (PyLong_Check(number.ptr()) == 0 || PyBool_Check(number.ptr()) != 0)
    fail<TypeError>(label, " is ", repr_of(object), ", but must be an integer");
  if (!nb::try_cast(number, integer))
    fail<ValueError>(label, " is ", repr_of(object), ", which does not fit in 64 bits");
  return integer;
}

std::vector<std::int64_t> read_integers(nb::handle listed, const char* name) {
  std::vector<std::int64_t> integers;
  integers.reserve(nb::len(listed));
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(listed.ptr()); ++i) {
    // The usual entry takes one call, as there may be a great many.
    PyObject* entry = PySequence_Fast_GET_ITEM(listed.ptr(), i);
    int overflow = 0;
    const long size =
        PyLong_CheckExact(entry) != 0 ? PyLong_AsLongAndOverflow(entry, &overflow) : -1;
    integers.push_back(size != -1 ? size : read_integer(entry, {name, i}));
  }
  return integers;
}

Dims read_axes(nb::handle object) {
  return is_list_or_tuple(object) ? Dims(read_integers(object, "axis"))
                                  : Dims{read_integer(object, "axis")};
}

bool read_flag(nb::handle object, Label label) {
  const nb::object flag = plain(object);
  if (PyLong_Check(flag.ptr()) == 0)
    fail<TypeError>(label, " is ", repr_of(object), ", but must be True or False");
  return PyObject_IsTrue(flag.ptr()) != 0;
}

Scalar read_scalar(nb::handle object, Label label) {
  const nb::object number = plain(object);
  if (PyFloat_Check(number.ptr()) != 0) return PyFloat_AsDouble(number.ptr());
  if (PyLong_Check(number.ptr()) == 0)
    fail<TypeError>(label, " is ", repr_of(object), ", but must be a number");
  if (PyBool_Check(number.ptr()) != 0) return std::int64_t{number.is(Py_True) ? 1 : 0};
  if (std::int64_t small = 0; nb::try_cast(number, small)) return small;
  if (std::uint64_t large = 0; nb::try_cast(number, large)) return large;
  fail<ValueError>(label, " is ", repr_of(object), ", which does not fit in 64 bits");
}

double read_real(nb::handle object, Label label) {
  return std::visit([](auto number) { return static_cast<double>(number); },
                    read_scalar(object, label));
}

Rounding rounding_named(std::string_view name, std::string_view as_given) {
  if (name == "nearest") return Rounding::nearest;
  if (name == "truncate") return Rounding::truncate;
  if (name == "stochastic") return Rounding::stochastic;
  fail<ValueError>("rounding is ", as_given, ", but must be 'nearest', 'truncate' or 'stochastic'");
}

Rounding read_rounding(nb::handle object) {
  const std::string name = nb::isinstance<nb::str>(object) ? str_of(object) : "";
  return name == "nearest" ? Rounding::nearest : rounding_named(name, repr_of(object));
}

}  // namespace serried::python
