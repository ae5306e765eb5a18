#include "ops/reduce/reduce.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "bindings/bindings.h"
#include "bindings/operands.h"
#include "bindings/routing.h"

namespace serried::python {
namespace {

/// `options` is (axis, keepdims, dtype, skip_nan, empty, correction, ord).
ReduceOptions read_options(const nb::tuple& options) {
  ReduceOptions read;
  if (!options[0].is_none()) read.axes = read_axes(options[0]);
  read.keepdims = read_flag(options[1], "keepdims");
  read.dtype = read_chosen_dtype(options[2]);
  read.skip_nan = read_flag(options[3], "skip_nan");
  if (!options[4].is_none()) read.empty = read_scalar(options[4], "empty");
  read.correction = read_real(options[5], "correction");
  read.ord = read_real(options[6], "ord");
  return read;
}

/// `results` holds the caller's outputs, and None for those to allocate.
void run(std::span<const std::string_view> reducers, nb::handle x, const nb::tuple& options,
         std::span<nb::object> results) {
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  const ReduceOptions read = read_options(options);
  std::vector<Tensor> out(results.size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    const Label label("out", out.size() == 1 ? -1 : static_cast<std::int64_t>(i));
    if (!results[i].is_none()) out[i] = call.output(results[i], label);
  }
  const ops::Reduction reduction(reducers, input, read, call.narrows_results());
  for (std::size_t i = 0; i < std::min(out.size(), reducers.size()); ++i) {
    if (results[i].is_none()) std::tie(results[i], out[i]) = call.allocate(reduction.result(i));
  }
  call.run([&](const Context& context) { reduction.run(out, context); });
}

nb::object reduce(nb::handle name, nb::handle x, nb::handle options, nb::handle out) {
  const auto reducer = nb::cast<std::string_view>(name);
  nb::object result = nb::borrow(out);
  run({&reducer, 1}, x, nb::borrow<nb::tuple>(options), {&result, 1});
  return result;
}

nb::object stats(nb::handle names, nb::handle x, nb::handle options, nb::handle out) {
  std::vector<nb::object> results(out.is_none() ? nb::len(names) : 0, nb::none());
  if (!out.is_none()) {
    for (const nb::handle given : out) results.push_back(nb::borrow(given));
  }
  run(nb::cast<std::vector<std::string_view>>(names), x, nb::borrow<nb::tuple>(options), results);
  return nb::tuple(nb::cast(results));
}

std::vector<cuda::Program> reduce_programs(const std::vector<std::string_view>& names, nb::handle x,
                                           const nb::tuple& options) {
  Call call;
  return ops::Reduction(names, read_operand(call, x, "x", Role::input), read_options(options))
      .gpu_programs();
}

}  // namespace

void bind_reduce(nb::module_& module) {
  define_family<reduce>(module, "reduce");
  define_operator<stats, GradientTo::second>(module, "stats");
  module.def("reduce_programs", reduce_programs);
}

}  // namespace serried::python
