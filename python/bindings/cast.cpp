#include "ops/copy/cast.h"

#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/operands.h"
#include "rows/operand_checks.h"

namespace serried::python {
namespace {

std::optional<RandomKey> read_key(Call& call, nb::handle object, const char* name) {
  if (object.is_none()) return std::nullopt;
  if (find_library(object) == nullptr || is_a(object, classes().numpy_scalar))
    return read_scalar(object, name);
  return call.input(object, name);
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
                nb::handle seed, nb::handle counter, nb::handle out) {
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  const std::optional<DType> chosen = read_chosen_dtype(dtype);
  CastOptions options{read_rounding(rounding)};
  std::vector<double> listed_scales;
  if (!scale.is_none()) options.scale = read_scale(call, scale, listed_scales);
  options.seed = read_key(call, seed, "seed");
  options.counter = read_key(call, counter, "counter");
  const bool is_random = options.rounding == Rounding::stochastic;
  if (auto* factors = options.scale ? std::get_if<Tensor>(&*options.scale) : nullptr;
      is_random && factors != nullptr && factors->rank() == 1 && call.device().is_cuda() &&
      !factors->device.is_cuda())
    *factors = call.upload(*factors);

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
      if (is_random) return ops::cast(input, layout->in(buffer.second), options, context);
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
