#include "bindings/operands.h"

#include "bindings/classes.h"
#include "core/operand_checks.h"
#include "core/row_set.h"
#include "ops/cast.h"

namespace serried::python {
namespace {

Tensor read_tensor(Call& call, nb::handle object, Label label, Role role) {
  return role == Role::input ? call.input(object, label) : call.output(object, label);
}

Batch join_batch(Call& call, const ImportedBatch& imported, const char* name, Role role) {
  imported.holding.join(call, name, role != Role::input);
  return imported.batch;
}

[[noreturn]] void refuse_type(nb::handle object, Label label, const char* expected) {
  fail<TypeError>(label, " has type ", type_of(object), ", but must be ", expected);
}

}  // namespace

Batch read_batch(Call& call, nb::handle object, const char* name, Role role) {
  if (const nb::object imported = described_batch(object); !imported.is_none())
    return join_batch(call, nb::cast<const ImportedBatch&>(imported), name, role);
  if (!is_listing(object, role == Role::input))
    refuse_type(object, name, "a Batch or a list of arrays");
  return join_batch(call, import_batch(object, name, Hold::arrays, role), name, role);
}

Ragged read_ragged(Call& call, nb::handle object, Label label, Role role) {
  if (!is_a(object, classes().ragged)) refuse_type(object, label, "a Ragged");
  const bool input = role == Role::input;
  return {read_tensor(call, object.attr(classes().values), label, role),
          read_tensor(call, object.attr(classes().offsets), input ? label : "out.offsets", role)};
}

Padded read_padded(Call& call, nb::handle object, Label label, Role role) {
  if (!is_a(object, classes().padded)) refuse_type(object, label, "a Padded");
  const bool input = role == Role::input;
  return {read_tensor(call, object.attr(classes().data), label, role),
          read_tensor(call, object.attr(classes().lengths), input ? label : "out.lengths", role)};
}

std::pair<nb::object, Input> allocate_like(Call& call, nb::handle object, const Input& model,
                                           const TensorSpec& spec) {
  const DType dtype = call.result_dtype(spec.dtype);
  if (const auto* batch = std::get_if<Batch>(&model)) {
    const auto layout = ops::cast_layout(batch->table(), dtype);
    const auto [buffer, elements] = call.allocate(layout->buffer());
    return {packed_batch(buffer, layout), layout->in(elements)};
  }
  Input result = model;
  nb::object array;
  std::tie(array, elements_of(result)) = call.allocate({dtype, spec.shape});
  return {std::holds_alternative<Tensor>(model) ? array : object.attr("with_values")(array),
          result};
}

DType dtype_of(const Input& x, const char* name) {
  return std::holds_alternative<Batch>(x) ? rows_along(x, -1, name).source.dtype
                                          : elements_of(x).dtype;
}

Input read_operand(Call& call, nb::handle object, const char* name, Role role) {
  const Classes& layout = classes();
  const auto rows = [&](nb::handle field, const char* label) {
    return read_tensor(call, object.attr(field), role == Role::input ? label : name, role);
  };
  if (is_a(object, layout.ragged))
    return Ragged{rows(layout.values, "values"),
                  call.input(object.attr(layout.offsets), "offsets")};
  if (is_a(object, layout.padded))
    return Padded{rows(layout.data, "data"), call.input(object.attr(layout.lengths), "lengths")};
  if (find_library(object) != nullptr) return read_tensor(call, object, name, role);
  if (is_a(object, layout.batch) || is_listing(object, role == Role::input))
    return read_batch(call, object, name, role);
  refuse_type(object, name, "an eager array, a Ragged, a Padded, a Batch or a list of arrays");
}

}  // namespace serried::python
