#include "ops/take.h"

#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "bindings/operands.h"
#include "bindings/routing.h"
#include "core/operand_checks.h"

namespace serried::python {
namespace {

nb::object take(nb::handle x, nb::handle indices, nb::handle axis, nb::handle out) {
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  const Input chosen = read_operand(call, indices, "indices", Role::input);
  const TakeOptions options{.axis = read_optional_integer(axis, "axis"),
                            .fill_outside = out.is_none()};
  const auto output = output_like(call, out, indices, chosen, [&] {
    return TensorSpec{dtype_of(input, "x"), ops::take_shape(input, chosen, options)};
  });
  call.run(
      [&](const Context& context) { ops::take(input, chosen, output.second, options, context); });
  return output.first;
}

nb::object put(nb::handle values, nb::handle indices, nb::handle like, nb::handle axis,
               nb::handle fill, nb::handle out) {
  Call call;
  const Input input = read_operand(call, values, "values", Role::input);
  const Input chosen = read_operand(call, indices, "indices", Role::input);
  const Input model = read_operand(call, like, "like", Role::input);
  const TakeOptions options{read_optional_integer(axis, "axis"), read_scalar(fill, "fill"),
                            out.is_none()};
  auto output = output_like(call, out, like, model,
                            [&] { return TensorSpec{dtype_of(input, "values"), shape_of(model)}; });
  check_like(output.second, "out", model, "like", shape_of(model));
  share_rows(model, output.second);
  call.run(
      [&](const Context& context) { ops::put(input, chosen, output.second, options, context); });
  return output.first;
}

nb::object flat_indices(nb::handle indices, nb::handle like, nb::handle out) {
  Call call;
  const Input chosen = read_operand(call, indices, "indices", Role::input);
  const Input model = read_operand(call, like, "like", Role::input);
  const FlatIndicesOptions options{.fill_outside = out.is_none()};
  const auto output = output_like(call, out, indices, chosen,
                                  [&] { return TensorSpec{DType::int64, shape_of(chosen)}; });
  call.run([&](const Context& context) {
    ops::flat_indices(chosen, model, output.second, options, context);
  });
  return output.first;
}

}  // namespace

void bind_take(nb::module_& module) {
  define_operator<take>(module, "take");
  define_operator<put>(module, "put");
  define_operator<flat_indices>(module, "flat_indices");
}

}  // namespace serried::python
