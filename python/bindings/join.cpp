#include "ops/copy/join.h"

#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/operands.h"
#include "ops/copy/split.h"

namespace serried::python {
namespace {

nb::object join(nb::handle xs, Seam seam, nb::handle dtype, nb::handle out) {
  Call call;
  const Batch batch = read_batch(call, xs, "xs", Role::input);
  const BatchTable& table = batch.table();
  const std::optional<DType> chosen = read_chosen_dtype(dtype);
  nb::object result = nb::borrow(out);
  Tensor output;
  if (out.is_none()) {
    const Dims shape = ops::joined_shape(table, seam);
    std::tie(result, output) = call.allocate(
        {chosen ? call.result_dtype(*chosen) : ops::common_dtype(table, "xs"), shape});
  } else {
    output = call.output(out, "out");
    check_chosen_dtype(chosen, output.dtype, "out");
  }
  call.run([&](const Context& context) { ops::join(table, "xs", seam, output, context); });
  return result;
}

nb::object concat(nb::handle xs, nb::handle axis, nb::handle dtype, nb::handle out) {
  return join(xs, ops::concat_seam(read_optional_integer(axis, "axis")), dtype, out);
}

nb::object stack(nb::handle xs, nb::handle axis, nb::handle dtype, nb::handle out) {
  return join(xs, {Seam::Kind::stacked, read_integer(axis, "axis")}, dtype, out);
}

Sections read_sections(nb::handle object) {
  if (is_list_or_tuple(object)) return read_integers(object, "sections");
  return read_integer(object, "sections");
}

nb::object divide(nb::handle x, std::optional<nb::handle> sections, nb::handle axis,
                  nb::handle out) {
  Call call;
  const Tensor whole = call.input(x, "x");  // first, as its sections may be symbols if it is traced
  const ops::Split split(whole, sections ? std::optional(read_sections(*sections)) : std::nullopt,
                         read_integer(axis, "axis"));
  if (!out.is_none()) {
    const Batch parts = read_batch(call, out, "out", Role::parts);
    call.run([&](const Context& context) { split.run(Destinations(parts.table()), context); });
    return nb::borrow(out);
  }
  const auto layout = split.layout();
  const auto buffer = call.allocate(layout->buffer());
  call.run([&](const Context& context) { split.run({*layout, buffer.second}, context); });
  return packed_batch(buffer.first, layout);
}

nb::object split(nb::handle x, nb::handle sections, nb::handle axis, nb::handle out) {
  return divide(x, sections, axis, out);
}

nb::object unstack(nb::handle x, nb::handle axis, nb::handle out) {
  return divide(x, std::nullopt, axis, out);
}

const Definitions kDefinitions([](nb::module_& module) {
  define_operator<concat>(module, "concat");
  define_operator<stack>(module, "stack");
  define_operator<split>(module, "split");
  define_operator<unstack>(module, "unstack");
});

}  // namespace
}  // namespace serried::python
