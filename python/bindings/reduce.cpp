#include "ops/reduce.h"

#include <nanobind/stl/string_view.h>

#include "bindings/arguments.h"
#include "bindings/bindings.h"

namespace serried::python {
namespace {

ReduceOptions read_options(nb::handle dtype, nb::handle empty) {
  ReduceOptions options;
  if (!dtype.is_none()) options.dtype = parse_dtype(dtype, "dtype");
  if (!empty.is_none()) options.empty = read_scalar(empty, "empty");
  return options;
}

nb::object reduce(std::string_view name, nb::handle x, nb::handle axis, nb::handle dtype,
                  nb::handle empty, nb::handle out) {
  return as_operator(name, [&] {
    Call call;
    const Ragged rows = read_rows(call, x);
    if (!axis.is_none())
      fail<ValueError>("axis is ", repr_of(axis), ", but only a dense tensor has axes to choose");
    const ops::Reduction reduction(name, rows, read_options(dtype, empty));
    const auto result = out.is_none() ? call.allocate(reduction.result())
                                      : std::pair(nb::borrow(out), call.output(out, "out"));
    call.run([&](const Context& context) { reduction.run(result.second, context); });
    return result.first;
  });
}

cuda::Program reduce_program(std::string_view name, nb::handle x) {
  Call call;
  return ops::Reduction(name, read_rows(call, x), {}).gpu_program();
}

}  // namespace

void bind_reduce(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("reduce", reduce, nb::arg(), any, any, any, any, any);
  module.def("reduce_program", reduce_program);
}

}  // namespace serried::python
