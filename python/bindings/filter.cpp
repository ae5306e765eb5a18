#include "base/checks.h"
#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/operands.h"
#include "ops/copy/take_rows.h"
#include "rows/operand_checks.h"
#include "runtime/cuda/transfer.h"

namespace serried::python {
namespace {

nb::object expand(nb::handle per_row, nb::handle like, nb::handle axis, nb::handle out) {
  Call call;
  const Tensor entries = call.input(per_row, "per_row");
  const Input model = read_operand(call, like, "like", Role::input);
  const auto along = read_axis(axis, model);
  const TensorSpec spec = expand_result(entries, model);
  Output output = output_like(call, out, like, model, [&] { return spec; });
  check_like(output.operand, "out", model, "like", spec.shape);
  share_rows(model, output.operand);
  call.run([&](const Context& context) {
    serried::expand(entries, output.operand, {along, output.needs_fill}, context);
  });
  return output.object;
}

RaggedResult result_for(Call& call, nb::handle out, const RaggedSpec& spec) {
  return {call, out, {spec.values.shape, spec.rows + 1}, [&] { return spec.values.dtype; }};
}

nb::object compress(nb::handle x, nb::handle mask, nb::handle out) {
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  const Input chosen = laid_over(input, read_operand(call, mask, "mask", Role::input));
  const RaggedResult result = result_for(call, out, compress_result(input));
  call.run([&](const Context& context) { serried::compress(input, chosen, result.rows, context); });
  return result.finish(true);
}

nb::object take_rows(nb::handle x, nb::handle mask_or_indices, nb::handle max_size,
                     nb::handle out) {
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  const Tensor chosen =
      indices_for_device(call, mask_or_indices, "mask_or_indices", [&](const Tensor& host) {
        ops::take_rows_bound(input, host);
        ops::check_row_indices(input, host);
      });
  RaggedSpec spec = ops::take_rows_bound(input, chosen);

  std::int64_t& size = spec.values.shape[0];
  const bool is_exact = max_size.is_none() && chosen.dtype != DType::boolean && out.is_none();
  if (!max_size.is_none()) {
    size = read_integer(max_size, "max_size");
    check_not_negative(size, "max_size");
    check_result_size(0, size);
  } else if (is_exact) {
    call.run([&](const Context& context) { spec = take_rows_result(input, chosen, context); });
  }
  const RaggedResult result = result_for(call, out, spec);
  const Ragged& output = result.rows;
  if (!max_size.is_none() && output.values.shape[0] != size)
    fail<ValueError>("max_size is ", size, ", but out has room for ", output.values.shape[0]);
  call.run([&](const Context& context) { serried::take_rows(input, chosen, output, context); });
  return result.finish(!is_exact);
}

nb::object is_capturing(nb::handle array) {
  Call call;
  call.input(array, "array");
  bool capturing = false;
  if (call.device().is_cuda())
    call.run([&](const Context& context) { capturing = cuda::is_capturing(context); });
  return nb::bool_(capturing);
}

const Definitions kDefinitions([](nb::module_& module) {
  define_operator<expand>(module, "expand");
  define_operator<compress>(module, "compress");
  define_operator<take_rows>(module, "take_rows");
  module.def("is_capturing", is_capturing, kDelaysExit);
});

}  // namespace
}  // namespace serried::python
