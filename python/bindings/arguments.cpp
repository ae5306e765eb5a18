#include "bindings/arguments.h"

#include "bindings/batch.h"
#include "core/batch_table.h"

namespace serried::python {
namespace {

/// The package's layout classes, and the fields that hold their arrays.
struct Layouts {
  nb::handle ragged = import_from("serried._ragged", "Ragged");
  nb::handle padded = import_from("serried._padded", "Padded");
  nb::handle batch = import_from("serried._batch", "Batch");
  nb::handle values = intern("_values");
  nb::handle offsets = intern("_offsets");
  nb::handle data = intern("_data");
  nb::handle lengths = intern("_lengths");
  nb::handle imported = intern("_imported");
};

const Layouts& layouts() {
  // Not a guarded static: importing may hand the GIL to a thread that would then wait at the guard.
  static const Layouts* found = nullptr;
  if (found == nullptr) found = new Layouts;
  return *found;
}

bool is_a(nb::handle object, nb::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

Batch join_batch(Call& call, const ImportedBatch& imported) {
  imported.check_in_place();
  if (imported.first_with_grad >= 0) refuse_gradient({"x", imported.first_with_grad});
  if (imported.library != nullptr)
    call.join(*imported.library, imported.batch.table().device(), "x");
  call.hold(imported.owners);
  return imported.batch;
}

/// NumPy's scalars become Python's. Arrays stay as they are: reading one could wait for a GPU.
nb::object plain(nb::handle object) {
  if (PyLong_Check(object.ptr()) != 0 || PyFloat_Check(object.ptr()) != 0)
    return nb::borrow(object);
  const bool from_numpy = nb::isinstance(object, nb::module_::import_("numpy").attr("generic"));
  return from_numpy ? object.attr("item")() : nb::borrow(object);
}

}  // namespace

Input read_input(Call& call, nb::handle x) {
  const Layouts& layout = layouts();
  if (is_a(x, layout.ragged)) {
    return Ragged{call.input(x.attr(layout.values), "values"),
                  call.input(x.attr(layout.offsets), "offsets")};
  }
  if (is_a(x, layout.padded)) {
    return Padded{call.input(x.attr(layout.data), "data"),
                  call.input(x.attr(layout.lengths), "lengths")};
  }
  if (is_a(x, layout.batch))
    return join_batch(call, nb::cast<const ImportedBatch&>(x.attr(layout.imported)));
  if (find_library(x) != nullptr) return call.input(x, "x");
  if (PyList_Check(x.ptr()) != 0 || PyTuple_Check(x.ptr()) != 0 || PyIter_Check(x.ptr()) != 0) {
    return join_batch(call, import_batch(x, "x", Hold::arrays));
  }
  fail<TypeError>("x has type ", type_of(x),
                  ", but must be an eager array, a Ragged, a Padded, a Batch or a list of arrays");
}

Dims read_axes(nb::handle object) {
  const auto read = [](nb::handle given, Label label) {
    const nb::object number = plain(given);
    std::int64_t axis = 0;
    if (PyBool_Check(number.ptr()) != 0 || !nb::try_cast(number, axis, false)) {
      fail<TypeError>(label, " is ", repr_of(given), ", but must be an integer");
    }
    return axis;
  };
  if (PyTuple_Check(object.ptr()) == 0 && PyList_Check(object.ptr()) == 0)
    return {read(object, "axis")};
  Dims axes;
  for (const nb::handle axis : object) axes.push_back(read(axis, {"axis", axes.size()}));
  return axes;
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

}  // namespace serried::python
