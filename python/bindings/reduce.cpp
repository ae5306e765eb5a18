#include "ops/reduce/reduce.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/lookup.h"
#include "bindings/operands.h"

namespace serried::python {
namespace {

ReduceOptions read_options(nb::handle axis, nb::handle keepdims, nb::handle dtype,
                           nb::handle skip_nan, nb::handle empty, nb::handle correction,
                           nb::handle ord) {
  ReduceOptions read;
  if (!axis.is_none()) read.axes = read_axes(axis);
  read.keepdims = read_flag(keepdims, "keepdims");
  read.dtype = read_chosen_dtype(dtype);
  read.skip_nan = read_flag(skip_nan, "skip_nan");
  if (!empty.is_none()) read.empty = read_scalar(empty, "empty");
  read.correction = read_real(correction, "correction");
  read.ord = read_real(ord, "ord");
  return read;
}

/// `results` holds the caller's outputs, and None for those to allocate.
template <class AnyRows>
void run(Call& call, std::span<const std::string_view> reducers, const AnyRows& input,
         const ReduceOptions& options, std::span<nb::object> results) {
  std::vector<Tensor> out(results.size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    if (!results[i].is_none()) out[i] = call.output(results[i], ops::out_label(i, out.size()));
  }
  const ops::Reduction reduction(reducers, input, options, call.narrows_results());
  for (std::size_t i = 0; i < std::min(out.size(), reducers.size()); ++i) {
    if (results[i].is_none()) std::tie(results[i], out[i]) = call.allocate(reduction.result(i));
  }
  call.run([&](const Context& context) { reduction.run(out, context); });
}

nb::object reduce(nb::handle name, nb::handle x, nb::handle axis, nb::handle keepdims,
                  nb::handle dtype, nb::handle skip_nan, nb::handle empty, nb::handle correction,
                  nb::handle ord, nb::handle out) {
  const auto reducer = nb::cast<std::string_view>(name);
  nb::object result = nb::borrow(out);
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  run(call, {&reducer, 1}, input,
      read_options(axis, keepdims, dtype, skip_nan, empty, correction, ord), {&result, 1});
  return result;
}

std::vector<nb::object> given_results(nb::handle names, nb::handle out) {
  std::vector<nb::object> results(out.is_none() ? nb::len(names) : 0, nb::none());
  if (!out.is_none()) {
    for (const nb::handle given : out) results.push_back(nb::borrow(given));
  }
  return results;
}

nb::object stats(nb::handle names, nb::handle x, nb::handle axis, nb::handle keepdims,
                 nb::handle dtype, nb::handle skip_nan, nb::handle empty, nb::handle correction,
                 nb::handle ord, nb::handle out) {
  std::vector<nb::object> results = given_results(names, out);
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  run(call, nb::cast<std::vector<std::string_view>>(names), input,
      read_options(axis, keepdims, dtype, skip_nan, empty, correction, ord), results);
  return nb::tuple(nb::cast(results));
}

nb::object reduce_lookup(nb::handle /*function*/, nb::handle table, nb::handle ids,
                         nb::handle weights, nb::handle /*reversal*/, nb::handle names,
                         nb::handle axis, nb::handle keepdims, nb::handle dtype,
                         nb::handle skip_nan, nb::handle empty, nb::handle correction,
                         nb::handle ord, nb::handle out) {
  std::vector<nb::object> results = given_results(names, out);
  Call call;
  const CheckedLookup input(read_lookup(call, table, ids, weights));
  run(call, nb::cast<std::vector<std::string_view>>(names), input,
      read_options(axis, keepdims, dtype, skip_nan, empty, correction, ord), results);
  return nb::tuple(nb::cast(results));
}

/// For the records, which have no array with memory to ask about.
const char* reduced_dtype(std::string_view reducer, nb::handle dtype) {
  const Tensor none = Tensor::contiguous(nullptr, parse_dtype(dtype, "x"), {0});
  return info(reduce_result(reducer, none, {}).dtype).name;
}

std::vector<cuda::Program> reduce_programs(const std::vector<std::string_view>& names, nb::handle x,
                                           const nb::args& options) {
  Call call;
  const auto read = [&]<std::size_t... kEach>(std::index_sequence<kEach...>) {
    return read_options(options[kEach]...);
  };
  return ops::Reduction(names, read_operand(call, x, "x", Role::input),
                        read(places_of(read_options)))
      .gpu_programs();
}

const Definitions kDefinitions([](nb::module_& module) {
  define_family<reduce>(module, "reduce");
  define_operator<stats, GradientTo::second>(module, "stats");
  define_family<reduce_lookup>(module, "reduce_lookup");
  module.def("reduced_dtype", reduced_dtype, kDelaysExit);
  module.def("reduce_programs", reduce_programs);
});

}  // namespace
}  // namespace serried::python
