#include "ops/take/take.h"

#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/operands.h"
#include "rows/operand_checks.h"
#include "rows/row_set.h"

namespace serried::python {
namespace {

nb::object take(nb::handle x, nb::handle indices, nb::handle axis, nb::handle one_each,
                nb::handle out) {
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  const Input chosen = read_operand(call, indices, "indices", Role::indices);
  TakeOptions options{.axis = read_axis(axis, input)};
  if (!one_each.is_none()) options.one_each = read_flag(one_each, "one_each");
  ops::IndexedRows indexed = ops::rows_to_take(input, chosen, options);
  if (one_each.is_none() && indexed.fits_both_readings())
    import_from("serried._take", "warn_of_two_readings")(as_tuple(shape_of(chosen)));
  const Output output = output_like(call, out, indices, chosen, [&] {
    return TensorSpec{dtype_of(input, "x"), indexed.taken_shape()};
  });
  options.fill_outside = output.needs_fill;
  call.run(
      [&](const Context& context) { ops::take(indexed, input, output.operand, options, context); });
  return output.object;
}

nb::object index_select(nb::handle x, nb::handle ids, nb::handle axis, nb::handle out) {
  Call call;
  const Tensor table = call.input(x, "x");
  const std::int64_t along = read_integer(axis, "axis");
  const Tensor chosen = indices_for_device(call, ids, "ids", [&](const Tensor& host) {
    ops::index_select_shape(table, host, along);
    ops::check_ids(host, rows_along(table, along, "x").source.longest, {});
  });
  const auto [result, written] =
      out.is_none() ? call.allocate({table.dtype, ops::index_select_shape(table, chosen, along)})
                    : std::pair(nb::borrow(out), call.output(out, "out"));
  const Tensor& output = written;
  call.run(
      [&](const Context& context) { ops::index_select(table, chosen, output, along, context); });
  return result;
}

nb::object put(nb::handle values, nb::handle indices, nb::handle like, nb::handle axis,
               nb::handle fill, nb::handle out) {
  Call call;
  const Input input = read_operand(call, values, "values", Role::input);
  const Input chosen = read_operand(call, indices, "indices", Role::indices);
  const Input model = read_operand(call, like, "like", Role::input);
  TakeOptions options{read_axis(axis, model), read_scalar(fill, "fill")};
  Output output = output_like(call, out, like, model, [&] {
    return TensorSpec{dtype_of(input, "values"), shape_of(model)};
  });
  options.fill_outside = output.needs_fill;
  check_like(output.operand, "out", model, "like", shape_of(model));
  share_rows(model, output.operand);
  call.run(
      [&](const Context& context) { ops::put(input, chosen, output.operand, options, context); });
  return output.object;
}

nb::object flat_indices(nb::handle indices, nb::handle like, nb::handle out) {
  Call call;
  const Input chosen = read_operand(call, indices, "indices", Role::indices);
  const Input model = read_operand(call, like, "like", Role::input);
  const Output output = output_like(
      call, out, indices, chosen, [&] { return TensorSpec{DType::int64, shape_of(chosen)}; },
      Blank::minus_ones);
  call.run([&](const Context& context) {
    ops::flat_indices(chosen, model, output.operand, {output.needs_fill}, context);
  });
  return output.object;
}

const Definitions kDefinitions([](nb::module_& module) {
  define_operator<take>(module, "take");
  define_operator<index_select>(module, "index_select");
  define_operator<put>(module, "put");
  define_operator<flat_indices>(module, "flat_indices");
});

}  // namespace
}  // namespace serried::python
