#include "ops/take.h"

#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "bindings/operands.h"
#include "bindings/routing.h"
#include "core/operand_checks.h"

namespace serried::python {
namespace {

/// `out`, or a new operand like `model`, which `options` then has filled outside its rows.
template <class Spec>
std::pair<nb::object, Input> output_like(Call& call, nb::handle out, nb::handle object,
                                         const Input& model, TakeOptions& options, Spec spec) {
  options.fill_outside = out.is_none();
  if (out.is_none()) return allocate_like(call, object, model, spec());
  return {nb::borrow(out), read_operand(call, out, "out", Role::output)};
}

nb::object take(nb::handle x, nb::handle indices, nb::handle axis, nb::handle out) {
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  const Input chosen = read_operand(call, indices, "indices", Role::input);
  TakeOptions options{read_optional_integer(axis, "axis")};
  const auto output = output_like(call, out, indices, chosen, options, [&] {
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
  TakeOptions options{read_optional_integer(axis, "axis"), read_scalar(fill, "fill")};
  auto output = output_like(call, out, like, model, options,
                            [&] { return TensorSpec{dtype_of(input, "values"), shape_of(model)}; });
  check_like(output.second, "out", model, "like", shape_of(model));
  take_rows_from(model, output.second);
  call.run(
      [&](const Context& context) { ops::put(input, chosen, output.second, options, context); });
  return output.first;
}

nb::object flat_indices(nb::handle indices, nb::handle like, nb::handle out) {
  Call call;
  const Input chosen = read_operand(call, indices, "indices", Role::input);
  const Input model = read_operand(call, like, "like", Role::input);
  TakeOptions options;
  const auto output = output_like(call, out, indices, chosen, options,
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
