// The operators that give a Ragged or a Padded new rows.
#include "ops/copy/repack.h"

#include "base/checks.h"
#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/operands.h"
#include "ops/copy/join.h"
#include "ops/offsets/offsets.h"
#include "serried/reduce.h"

namespace serried::python {
namespace {

/// `out`, or a new Ragged. That has the chosen dtype, or else `own_dtype()`.
template <class OwnDType>
RaggedResult ragged_result(Call& call, nb::handle dtype, nb::handle out, const ops::RowsSpec& spec,
                           OwnDType own_dtype) {
  const std::optional<DType> chosen = read_chosen_dtype(dtype);
  RaggedResult result(call, out, spec, [&] { return chosen ? *chosen : own_dtype(); });
  if (!out.is_none()) check_chosen_dtype(chosen, result.rows.values.dtype, "out");
  return result;
}

std::int64_t longest_row(Call& call, const Ragged& x) {
  const auto lengths = call.allocate_indices(x.offsets.shape[0] - 1);
  const auto longest = call.allocate_indices(1);
  std::int64_t found = 0;
  call.run([&](const Context& context) {
    ops::refuse_capture(context);
    row_lengths(x, lengths.second, context);
    reduce("max", lengths.second, longest.second, {.keepdims = true, .empty = 0L}, context);
    found = ops::read_index(longest.second, 0, context);
  });
  return found;
}

nb::object to_padded(nb::handle x, nb::handle capacity, nb::handle fill, nb::handle check,
                     nb::handle out) {
  Call call;
  const Ragged rows = read_ragged(call, x, "values", Role::input);
  const PadOptions options{read_scalar(fill, "fill"), read_flag(check, "check")};
  const auto chosen = read_optional_integer(capacity, "capacity");
  nb::object result = nb::borrow(out);
  Padded output;
  if (out.is_none()) {
    const ops::RowsSpec spec = ops::padded_spec(rows, chosen ? *chosen : longest_row(call, rows));
    const auto data = call.allocate({call.result_dtype(rows.values.dtype), spec.shape});
    const auto lengths = call.allocate_indices(spec.indices);
    output = {data.second, lengths.second};
    result = new_padded(data.first, lengths.first);
  } else {
    output = read_padded(call, out, "out", Role::output);
    if (chosen && output.data.shape[1] != *chosen)
      fail<ValueError>("capacity is ", *chosen, ", but that of out is ", output.data.shape[1]);
  }
  call.run([&](const Context& context) { ops::to_padded(rows, output, options, context); });
  return result;
}

nb::object to_ragged(nb::handle x, nb::handle dtype, nb::handle out) {
  Call call;
  const Input input = read_operand(call, x, "x", Role::input);
  const auto* padded = std::get_if<Padded>(&input);
  const auto run = [&](const auto& rows, auto own_dtype) {
    const RaggedResult result = ragged_result(call, dtype, out, ops::ragged_spec(rows), own_dtype);
    call.run([&](const Context& context) { ops::to_ragged(rows, result.rows, context); });
    return result.finish(padded != nullptr);
  };
  if (padded != nullptr) return run(*padded, [&] { return padded->data.dtype; });
  const auto& batch = std::get<Batch>(input);
  return run(batch, [&] { return ops::common_dtype(batch.table(), "x"); });
}

nb::object concat_ragged(nb::handle xs, nb::handle axis, nb::handle dtype, nb::handle out) {
  Call call;
  std::vector<Ragged> inputs;
  for (const nb::handle x : xs)
    inputs.push_back(read_ragged(call, x, {"xs", std::ssize(inputs)}, Role::input));
  const std::int64_t along = read_integer(axis, "axis");
  const auto own_dtype = [&] {
    for (std::int64_t i = 1; i < std::ssize(inputs); ++i)
      check_same_dtype(inputs[i].values.dtype, {"xs", i}, inputs[0].values.dtype);
    return inputs[0].values.dtype;
  };
  const RaggedResult result =
      ragged_result(call, dtype, out, ops::joined_spec(inputs, along), own_dtype);
  call.run([&](const Context& context) { ops::join_rows(inputs, along, result.rows, context); });
  return result.finish(true);
}

const Definitions kDefinitions([](nb::module_& module) {
  define_operator<to_padded>(module, "to_padded");
  define_operator<to_ragged>(module, "to_ragged");
  define_operator<concat_ragged>(module, "concat_ragged", "concat");
});

}  // namespace
}  // namespace serried::python
