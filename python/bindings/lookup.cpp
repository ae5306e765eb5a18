// Dot products, copies of a Lookup's rows, and the sums in its reducers' backward passes.
#include "bindings/lookup.h"

#include <array>

#include "base/dims.h"
#include "bindings/definitions.h"
#include "ops/dot/dot.h"
#include "ops/reduce/reduce.h"
#include "rows/operand_checks.h"

namespace serried::python {
namespace {

/// `x` is a table if there are `ids`.
nb::object dot(nb::handle x, nb::handle ids, nb::handle weights, nb::handle /*reversal*/,
               nb::handle per_row, nb::handle out) {
  Call call;
  std::optional<Lookup> lookup;
  if (!ids.is_none()) lookup = read_lookup(call, x, ids, weights);
  const Input rows = lookup ? lookup->links.ids : read_operand(call, x, "x", Role::input);
  const Tensor vectors = call.input(per_row, "per_row");
  const TensorSpec spec = lookup ? dot_result(*lookup, vectors) : dot_result(rows, vectors);
  const Output output = output_like(call, out, lookup ? ids : x, rows, [&] { return spec; });
  check_like(output.operand, "out", rows, "x", spec.shape);
  call.run([&](const Context& context) {
    const Tensor& written = elements_of(output.operand);
    lookup ? serried::dot(*lookup, vectors, written, {output.needs_fill}, context)
           : serried::dot(rows, vectors, written, {output.needs_fill}, context);
  });
  return output.object;
}

nb::object look_up(nb::handle table, nb::handle ids, nb::handle weights, nb::handle /*reversal*/,
                   nb::handle dtype, nb::handle out) {
  Call call;
  const CheckedLookup lookup(read_lookup(call, table, ids, weights));
  const std::optional<DType> chosen = read_chosen_dtype(dtype);
  if (!out.is_none()) {
    const Ragged written = read_ragged(call, out, "out", Role::output);
    check_chosen_dtype(chosen, written.values.dtype, "out");
    call.run([&](const Context& context) { to_ragged(lookup.given(), written, context); });
    nb::setattr(out, classes().is_bounded, Py_True);
    return nb::borrow(out);
  }
  const auto values = call.allocate({call.result_dtype(chosen.value_or(lookup.given().table.dtype)),
                                     followed_by({lookup.rows().values}, lookup.features())});
  call.run([&](const Context& context) { ops::copy_rows(lookup, values.second, context); });
  return in_rows_of(ids, values.first);
}

template <class Choice, std::size_t kCount>
Choice choice_named(std::string_view name, const std::array<std::string_view, kCount>& names) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) fail<ValueError>("there is no ", name);
  return static_cast<Choice>(found - names.begin());
}

nb::object sum_of_slopes(nb::handle far, nb::handle ids, nb::handle weights, nb::handle formula,
                         nb::handle kind, nb::handle skips_nan, nb::handle near,
                         nb::handle shares) {
  Call call;
  const Lookup given = read_lookup(call, far, ids, weights);
  SlopeOperands slopes =
      slope_operands(nb::cast<std::string_view>(formula), nb::cast<std::string_view>(kind),
                     read_flag(skips_nan, "skips_nan"), call.input(near, "near"));
  if (!shares.is_none()) slopes.shares = call.input(shares, "shares");
  const CheckedLookup lookup(given, slopes);
  const auto result = call.allocate(slopes.formula == Formula::weight_slope
                                        ? dot_result(given, slopes.near)
                                        : TensorSpec{slopes.near.dtype, slopes.near.shape});
  call.run([&](const Context& context) { add_slopes(lookup, slopes, result.second, context); });
  return result.first;
}

const Definitions kDefinitions([](nb::module_& module) {
  define_operator<dot>(module, "dot");
  define_operator<look_up>(module, "look_up", "to_ragged");
  define_operator<sum_of_slopes, GradientTo::none>(module, "add_slopes", "a backward pass");
});

}  // namespace

SlopeOperands slope_operands(std::string_view formula, std::string_view kind, bool skips_nan,
                             const Tensor& near) {
  constexpr std::array<std::string_view, 5> kFormulas{"entry", "product", "ties", "weight_slope",
                                                      "table_slope"};
  constexpr std::array<std::string_view, 3> kKinds{"flat", "extreme", "spread"};
  return {choice_named<Formula>(formula, kFormulas),
          {choice_named<Slope::Kind>(kind, kKinds), skips_nan},
          near,
          {}};
}

void add_slopes(const CheckedLookup& lookup, const SlopeOperands& slopes, const Tensor& out,
                const Context& context) {
  if (slopes.formula == Formula::weight_slope)
    return ops::add_slopes(lookup, slopes.near, out, context);
  const std::string_view sum = "sum";
  const ReduceOptions options;
  ops::Reduction({&sum, 1}, lookup, options).run({&out, 1}, context);
}

}  // namespace serried::python
