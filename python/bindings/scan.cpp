#include "ops/scan/scan.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/operands.h"
#include "rows/operand_checks.h"

namespace serried::python {
namespace {

nb::object scan(nb::handle name, nb::handle x, nb::handle axis, nb::handle exclusive,
                nb::handle reverse, nb::handle decay, nb::handle empty, nb::handle dtype,
                nb::handle out) {
  const std::string_view reducer = ops::scanned_reducer(nb::cast<std::string_view>(name));
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  ScanOptions options{read_axis(axis, input), read_flag(exclusive, "exclusive"),
                      read_flag(reverse, "reverse"), read_chosen_dtype(dtype)};
  if (PyFloat_Check(decay.ptr()) != 0) {
    options.decay = read_real(decay, "decay");
  } else if (!decay.is_none()) {
    options.decay = read_operand(call, decay, "decay", Role::input);
  }
  const auto filler = empty.is_none() ? std::nullopt : std::optional(read_real(empty, "empty"));
  std::optional<ops::Scan> checked(std::in_place, reducer, input, options, filler);
  const TensorSpec usual = checked->result();
  const Output output = output_like(call, out, x, input, [&] { return usual; });
  // A library may narrow a new result, and a scan in place keeps its input's dtype.
  const DType written = dtype_of(output.operand, "out");
  if (written != usual.dtype &&
      (out.is_none() || (!options.dtype && written == dtype_of(input, "x")))) {
    options.dtype = written;
    checked.emplace(reducer, input, options, filler);
  }
  checked->fill_outside(output.needs_fill);
  call.run([&](const Context& context) { checked->run(output.operand, context); });
  return output.object;
}

std::vector<cuda::Program> scan_programs(const std::string& name, nb::handle x) {
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  return ops::Scan(ops::scanned_reducer(name), input, {}).gpu_programs();
}

const Definitions kDefinitions([](nb::module_& module) {
  define_family<scan>(module, "scan");
  module.def("scan_programs", scan_programs,
             "The GPU kernels of the function `name`, wherever `x` is.");
});

}  // namespace
}  // namespace serried::python
