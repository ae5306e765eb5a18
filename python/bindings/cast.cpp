#include "ops/copy/cast.h"

#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/operands.h"
#include "rows/operand_checks.h"

namespace serried::python {
namespace {

Rounding read_rounding(nb::handle object) {
  const std::string name = nb::isinstance<nb::str>(object) ? str_of(object) : "";
  if (name != "nearest" && name != "truncate")
    fail<ValueError>("rounding is ", repr_of(object), ", but must be 'nearest' or 'truncate'");
  return name == "nearest" ? Rounding::nearest : Rounding::truncate;
}

Scale read_scale(Call& call, nb::handle object, std::vector<double>& listed) {
  if (is_list_or_tuple(object)) {
    for (const nb::handle factor : object)
      listed.push_back(read_real(factor, {"scale", std::ssize(listed)}));
    return Tensor::contiguous(listed.data(), DType::float64, {std::ssize(listed)});
  }
  if (find_library(object) != nullptr) return call.input(object, "scale");
  return read_real(object, "scale");
}

void check_dtypes(const Input& out, std::optional<DType> dtype) {
  const auto* batch = std::get_if<Batch>(&out);
  if (batch == nullptr) return check_chosen_dtype(dtype, elements_of(out).dtype, "out");
  for (const BatchTable::Group& group : batch->table().groups())
    check_chosen_dtype(dtype, group.dtype, {"out", group.first_member});
}

nb::object cast(nb::handle x, nb::handle dtype, nb::handle rounding, nb::handle scale,
                nb::handle out) {
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  const std::optional<DType> chosen = read_chosen_dtype(dtype);
  CastOptions options{read_rounding(rounding)};
  std::vector<double> listed_scales;
  if (!scale.is_none()) options.scale = read_scale(call, scale, listed_scales);

  nb::object result = nb::borrow(out);
  Input output = out.is_none() ? input : read_operand(call, out, "out", Role::output);
  if (!out.is_none()) {
    check_dtypes(output, chosen);
  } else if (!chosen) {
    fail<TypeError>("dtype or out must say what to cast to");
  } else if (const auto* batch = std::get_if<Batch>(&input)) {
    const auto layout = ops::cast_layout(batch->table(), call.result_dtype(*chosen));
    const auto buffer = call.allocate(layout->buffer());
    call.run([&](const Context& context) {
      ops::cast(batch->table(), {*layout, buffer.second}, options, context);
    });
    return packed_batch(buffer.first, layout);
  } else {
    const Output made =
        allocate_elements(call, input, {call.result_dtype(*chosen), shape_of(input)}, Blank::zeros);
    result = std::holds_alternative<Tensor>(input) ? made.object : in_rows_of(x, made.object);
    output = made.operand;
    options.fill_outside = made.needs_fill;
  }
  call.run([&](const Context& context) { ops::cast(input, output, options, context); });
  return result;
}

const Definitions kDefinitions([](nb::module_& module) { define_operator<cast>(module, "cast"); });

}  // namespace
}  // namespace serried::python
