#include "bindings/operands.h"

#include "base/checks.h"
#include "bindings/arguments.h"
#include "ops/copy/cast.h"
#include "rows/operand_checks.h"
#include "rows/row_set.h"

namespace serried::python {
namespace {

Tensor read_tensor(Call& call, nb::handle object, Label label, Role role) {
  if (role == Role::indices) return call.indices(object, label);
  return role == Role::input ? call.input(object, label) : call.output(object, label);
}

Batch join_batch(Call& call, const ImportedBatch& imported, const char* name, Role role) {
  imported.holding.join(call, name, !is_input(role));
  const BatchTable& table = imported.batch.table();
  const auto holds = [&](auto test) {
    return std::ranges::all_of(table.groups(), test, &BatchTable::Group::dtype);
  };
  if (role != Role::indices || !holds(is_integer) || holds(is_index_dtype)) return imported.batch;
  const auto layout = ops::cast_layout(table, call.result_dtype(DType::int64));
  const auto buffer = call.allocate(layout->buffer());
  call.hold(buffer.first);
  call.run(
      [&](const Context& context) { ops::cast(table, {*layout, buffer.second}, {}, context); });
  return layout->in(buffer.second);
}

[[noreturn]] void refuse_type(nb::handle object, Label label, const char* expected) {
  fail<TypeError>(label, " has type ", type_of(object), ", but must be ", expected);
}

}  // namespace

Batch read_batch(Call& call, nb::handle object, const char* name, Role role) {
  if (const nb::object imported = described_batch(object); !imported.is_none())
    return join_batch(call, nb::cast<const ImportedBatch&>(imported), name, role);
  if (!is_listing(object, is_input(role))) refuse_type(object, name, "a Batch or a list of arrays");
  return join_batch(call, import_batch(object, name, Hold::arrays, role), name, role);
}

Ragged read_ragged(Call& call, nb::handle object, Label label, Role role) {
  if (!is_a(object, classes().ragged)) refuse_type(object, label, "a Ragged");
  const bool input = role == Role::input;
  return {read_tensor(call, object.attr(classes().values), label, role),
          read_tensor(call, object.attr(classes().offsets), input ? label : "out.offsets",
                      input ? Role::indices : role)};
}

Padded read_padded(Call& call, nb::handle object, Label label, Role role) {
  if (!is_a(object, classes().padded)) refuse_type(object, label, "a Padded");
  const bool input = role == Role::input;
  return {read_tensor(call, object.attr(classes().data), label, role),
          read_tensor(call, object.attr(classes().lengths), input ? label : "out.lengths",
                      input ? Role::indices : role)};
}

Output allocate_elements(Call& call, const Input& model, const TensorSpec& spec, Blank outside) {
  const auto blank = call.allocate_for_slice(spec, model, outside);
  Output output{{}, model, !blank};
  std::tie(output.object, elements_of(output.operand)) = blank ? *blank : call.allocate(spec);
  return output;
}

Output allocate_like(Call& call, nb::handle object, const Input& model, const TensorSpec& spec,
                     Blank outside) {
  const DType dtype = call.result_dtype(spec.dtype);
  if (const auto* batch = std::get_if<Batch>(&model)) {
    const auto layout = ops::cast_layout(batch->table(), dtype);
    const auto [buffer, elements] = call.allocate(layout->buffer());
    return {packed_batch(buffer, layout), layout->in(elements), true};
  }
  Output output = allocate_elements(call, model, {dtype, spec.shape}, outside);
  if (std::holds_alternative<Tensor>(model)) return output;
  const bool is_subclass =
      !object.type().is(classes().ragged) && !object.type().is(classes().padded);
  output.object =
      is_subclass ? object.attr("with_values")(output.object) : in_rows_of(object, output.object);
  return output;
}

std::optional<std::int64_t> read_axis(nb::handle axis, const Input& x) {
  if (axis.is(classes().default_axis)) return -1;
  const auto along = read_optional_integer(axis, "axis");
  if (along == -1) check_named_axes(x, {-1});
  return along;
}

Input laid_over(const Input& x, const Input& mask) {
  const auto* plain = std::get_if<Tensor>(&mask);
  if (plain == nullptr || indices_of(x) == nullptr) return mask;
  const Dims shape = shape_of(x);
  check_shape(*plain, "mask",
              Dims(std::span(shape).first(std::holds_alternative<Ragged>(x) ? 1 : 2)));
  Input rows = x;
  elements_of(rows) = *plain;
  return rows;
}

DType dtype_of(const Input& x, const char* name) {
  return std::holds_alternative<Batch>(x) ? rows_along(x, -1, name).source.dtype
                                          : elements_of(x).dtype;
}

Input read_operand(Call& call, nb::handle object, const char* name, Role role) {
  const Classes& layout = classes();
  const auto rows = [&](nb::handle field, const char* label) {
    return read_tensor(call, object.attr(field), is_input(role) ? label : name, role);
  };
  if (is_a(object, layout.ragged))
    return Ragged{rows(layout.values, "values"),
                  call.indices(object.attr(layout.offsets), "offsets")};
  if (is_a(object, layout.padded))
    return Padded{rows(layout.data, "data"), call.indices(object.attr(layout.lengths), "lengths")};
  if (find_library(object) != nullptr) return read_tensor(call, object, name, role);
  if (is_a(object, layout.batch) || is_listing(object, is_input(role)))
    return read_batch(call, object, name, role);
  refuse_type(object, name, "an array, a Ragged, a Padded, a Batch or a list of arrays");
}

}  // namespace serried::python
