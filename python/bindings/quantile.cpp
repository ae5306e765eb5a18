#include "ops/select/quantile.h"

#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/numbers.h"
#include "bindings/operands.h"

namespace serried::python {
namespace {

/// A list's numbers go to `listed`.
Fractions read_fractions(Call& call, nb::handle q, bool is_per_row, std::vector<double>& listed) {
  if (is_per_row) return PerRow{call.input(q, "q")};
  if (const auto tensor = read_numbers(call, q, "q", DType::float64, listed, read_real))
    return *tensor;
  return read_real(q, "q");
}

/// `function` is "quantile", or "median", which reads neither `q` nor `method`.
nb::object quantile(nb::handle function, nb::handle x, nb::handle q, nb::handle is_per_row,
                    nb::handle axis, nb::handle method, nb::handle keepdims, nb::handle skip_nan,
                    nb::handle empty, nb::handle in_parts, nb::handle out) {
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  QuantileOptions options{.keepdims = read_flag(keepdims, "keepdims"),
                          .skip_nan = read_flag(skip_nan, "skip_nan")};
  if (!axis.is_none()) options.axes = read_axes(axis);
  if (!empty.is_none()) options.empty = read_scalar(empty, "empty");
  if (!nb::try_cast(method, options.method))
    fail<TypeError>("method is ", repr_of(method), ", but must be a string");

  const ops::Quantile::Form form{call.narrows_results(), in_parts.is(Py_True)};
  std::vector<double> listed;
  std::optional<Fractions> fractions;
  if (nb::cast<std::string_view>(function) == "quantile") {
    fractions = read_fractions(call, q, is_per_row.is(Py_True), listed);
    if (Tensor* given = ops::tensor_of(*fractions))
      *given =
          for_device(call, *given, [&] { return ops::Quantile(input, fractions, options, form); });
  }

  const ops::Quantile checked(input, fractions, options, form);
  const auto result = out.is_none() ? call.allocate(checked.result())
                                    : std::pair(nb::borrow(out), call.output(out, "out"));
  call.run([&](const Context& context) { checked.run(result.second, context); });
  return result.first;
}

const Definitions kDefinitions([](nb::module_& module) {
  define_family<quantile>(module, "quantile");
});

}  // namespace
}  // namespace serried::python
