#include "bindings/operands.h"

#include "bindings/arguments.h"
#include "core/operand_checks.h"
#include "ops/cast.h"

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

/// Whether iterating gives tensors in some order, and not the rows or letters of one thing.
bool is_listing(nb::handle object, Role role) {
  if (is_list_or_tuple(object)) return true;
  if (PyIter_Check(object.ptr()) != 0) return role == Role::input;  // an output is returned
  return nb::hasattr(object, "__iter__") && !nb::hasattr(object, "shape") &&
         PyDict_Check(object.ptr()) == 0 && PyUnicode_Check(object.ptr()) == 0 &&
         PyObject_CheckBuffer(object.ptr()) == 0 && PyAnySet_Check(object.ptr()) == 0 &&
         !is_a(object, layouts().ragged) && !is_a(object, layouts().padded);
}

Tensor read_tensor(Call& call, nb::handle object, Label label, Role role) {
  return role == Role::input ? call.input(object, label) : call.output(object, label);
}

Batch join_batch(Call& call, const ImportedBatch& imported, const char* name, Role role) {
  imported.check_in_place(name);
  if (imported.first_with_grad >= 0) refuse_gradient({name, imported.first_with_grad});
  if (imported.library != nullptr)
    call.join(*imported.library, imported.batch.table().device(), name);
  call.hold(imported.owners);
  if (role == Role::input) return imported.batch;
  if (imported.first_read_only >= 0)
    fail<ValueError>(Label(name, imported.first_read_only), " is read-only");
  if (!imported.versioned.empty())
    call.mark_written(library_of(imported.versioned[0], name), imported.versioned);
  return imported.batch;
}

[[noreturn]] void refuse_type(nb::handle object, Label label, const char* expected) {
  fail<TypeError>(label, " has type ", type_of(object), ", but must be ", expected);
}

}  // namespace

Batch read_batch(Call& call, nb::handle object, const char* name, Role role) {
  if (is_a(object, layouts().batch)) {
    const nb::object imported = object.attr(layouts().imported);
    return join_batch(call, nb::cast<const ImportedBatch&>(imported), name, role);
  }
  if (!is_listing(object, role)) refuse_type(object, name, "a Batch or a list of arrays");
  return join_batch(call, import_batch(object, name, Hold::arrays, role), name, role);
}

Ragged read_ragged(Call& call, nb::handle object, Label label, Role role) {
  if (!is_a(object, layouts().ragged)) refuse_type(object, label, "a Ragged");
  const bool input = role == Role::input;
  return {read_tensor(call, object.attr(layouts().values), label, role),
          read_tensor(call, object.attr(layouts().offsets), input ? label : "out.offsets", role)};
}

Padded read_padded(Call& call, nb::handle object, Label label, Role role) {
  if (!is_a(object, layouts().padded)) refuse_type(object, label, "a Padded");
  const bool input = role == Role::input;
  return {read_tensor(call, object.attr(layouts().data), label, role),
          read_tensor(call, object.attr(layouts().lengths), input ? label : "out.lengths", role)};
}

std::pair<nb::object, Input> allocate_like(Call& call, nb::handle object, const Input& model,
                                           const TensorSpec& spec) {
  const DType dtype = call.result_dtype(spec.dtype);
  if (const auto* batch = std::get_if<Batch>(&model)) {
    const auto layout = ops::cast_layout(batch->table(), dtype);
    const auto [buffer, elements] = call.allocate(layout->buffer());
    return {layouts().batch.attr("_packed")(*packed_batch(buffer, layout)), layout->in(elements)};
  }
  Input result = model;
  nb::object array;
  std::tie(array, elements_of(result)) = call.allocate({dtype, spec.shape});
  return {std::holds_alternative<Tensor>(model) ? array : object.attr("with_values")(array),
          result};
}

Input read_operand(Call& call, nb::handle object, const char* name, Role role) {
  const Layouts& layout = layouts();
  const auto rows = [&](nb::handle field, const char* label) {
    return read_tensor(call, object.attr(field), role == Role::input ? label : name, role);
  };
  if (is_a(object, layout.ragged))
    return Ragged{rows(layout.values, "values"),
                  call.input(object.attr(layout.offsets), "offsets")};
  if (is_a(object, layout.padded))
    return Padded{rows(layout.data, "data"), call.input(object.attr(layout.lengths), "lengths")};
  if (find_library(object) != nullptr) return read_tensor(call, object, name, role);
  if (is_a(object, layout.batch) || is_listing(object, role))
    return read_batch(call, object, name, role);
  refuse_type(object, name, "an eager array, a Ragged, a Padded, a Batch or a list of arrays");
}

}  // namespace serried::python
