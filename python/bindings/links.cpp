// What Links need: checking and grouping ids, and moving values between their orders.
#include "ops/links/links.h"

#include "base/checks.h"
#include "base/dims.h"
#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/operands.h"
#include "ops/take/take.h"
#include "rows/operand_checks.h"
#include "runtime/cuda/transfer.h"

namespace serried::python {
namespace {

using Allocated = std::pair<nb::object, Tensor>;

/// Arrays are read first: if they are being traced, a count may be a symbol.
std::int64_t read_count(nb::handle object, const char* name) {
  const std::int64_t count = read_integer(object, name);
  check_not_negative(count, name);
  check_result_size(count, 1);
  return count;
}

Allocated allocate_ids(Call& call, std::int64_t count, std::int64_t limit) {
  return call.allocate({call.result_dtype(ops::index_dtype_for(limit)), {count}});
}

/// A capture cannot wait for a check.
bool checks_in(const Context& context, bool asked) {
  return asked && !(context.device.is_cuda() && cuda::is_capturing(context));
}

/// Has the call run where `table` is, unless that is None.
void run_beside(Call& call, nb::handle table) {
  if (table.is_none()) return;
  // Whether it requires grad is the operators' concern.
  const Array beside = import_array(table, "table");
  call.join(*beside.library, beside.tensor.device, "table");
}

Tensor read_vector(Call& call, nb::handle object, const char* name) {
  return indices_for_device(call, object, name,
                            [name](const Tensor& host) { check_index_vector(host, name); });
}

/// `ids` is a Ragged, or with `rows` the entries of a matrix, which are brought beside a `table`. A
/// `check` of None is made only on the host.
nb::object links_from_ids(nb::handle ids, nb::handle rows, nb::handle size, nb::handle check,
                          nb::handle table) {
  Call call;
  const auto checks = [&](const Context& context) {
    return checks_in(context, check.is_none() ? !context.device.is_cuda() : check.is(Py_True));
  };
  run_beside(call, table);
  if (!rows.is_none()) {
    const Tensor entries = read_vector(call, ids, "ids");
    ops::GivenIds given(entries, "ids", read_count(size, "size"), "size");
    given.split_into(read_count(rows, "rows"));
    const Allocated cleaned = allocate_ids(call, given.rows.values, given.limit);
    const Allocated offsets = call.allocate_indices(given.rows.count + 1);
    call.run([&](const Context& context) {
      ops::clean_ids(given, {&cleaned.second, &offsets.second}, checks(context), context);
    });
    return new_ragged(cleaned.first, offsets.first, false);
  }
  const auto ragged = std::get<Ragged>(read_operand(call, ids, "ids", Role::indices));
  const ops::GivenIds given(ragged, read_count(size, "size"));
  check_device(ragged.offsets.device, "offsets", call.device());
  const Allocated cleaned = allocate_ids(call, given.rows.values, given.limit);
  call.run([&](const Context& context) {
    ops::clean_ids(given, {&cleaned.second}, checks(context), context);
  });
  return in_rows_of(ids, cleaned.first);
}

// The next three give the ids in their rows, a vector for each link, and how many links are known
// to be in no row.

/// The vector holds the cleaned keys, which are brought beside a `table`.
nb::object links_from_keys(nb::handle keys, nb::handle rows, nb::handle check, nb::handle table) {
  Call call;
  run_beside(call, table);
  const Tensor vector = read_vector(call, keys, "keys");
  const ops::GivenIds given(vector, "keys", read_count(rows, "rows"), "rows");
  const bool asked = read_flag(check, "check");
  const std::int64_t links = given.rows.values;
  const Allocated cleaned = allocate_ids(call, links, given.limit);
  const Allocated ids = allocate_ids(call, links, links);
  const Allocated offsets = call.allocate_indices(given.limit + 1);
  std::int64_t missing = 0;
  call.run([&](const Context& context) {
    missing = ops::clean_ids(given, {&cleaned.second}, checks_in(context, asked), context);
    ops::group(cleaned.second, {ids.second, offsets.second}, context);
  });
  return nb::make_tuple(new_ragged(ids.first, offsets.first, false), cleaned.first, missing);
}

/// `group(out, order, context)` fills them. The vector is the order.
template <class Group>
nb::object grouped(Call& call, std::int64_t links, std::int64_t size, std::int64_t rows,
                   Group group) {
  const Allocated ids = allocate_ids(call, links, size);
  const Allocated order = allocate_ids(call, links, links);
  const Allocated offsets = call.allocate_indices(rows + 1);
  std::int64_t missing = 0;
  call.run([&](const Context& context) {
    missing = group(Ragged{ids.second, offsets.second}, order.second, context);
  });
  return nb::make_tuple(new_ragged(ids.first, offsets.first, false), order.first, missing);
}

nb::object links_from_edges(nb::handle sources, nb::handle targets, nb::handle size,
                            nb::handle rows, nb::handle check) {
  Call call;
  const Tensor from = call.indices(sources, "sources");
  const Tensor to = call.indices(targets, "targets");
  const std::int64_t limit = read_count(size, "size");
  const bool asked = read_flag(check, "check");
  check_index_vector(from, "sources");
  return grouped(call, from.shape[0], limit, read_count(rows, "rows"),
                 [&](const Ragged& out, const Tensor& order, const Context& context) {
                   return ops::links_from_edges(from, to, {out, limit}, order,
                                                checks_in(context, asked), context);
                 });
}

nb::object transpose_links(nb::handle ids, nb::handle size) {
  Call call;
  const Links links{read_ragged(call, ids, "ids", Role::input), read_count(size, "size")};
  return grouped(call, links.ids.values.size(), links.ids.offsets.size() - 1, links.size,
                 [&](const Ragged& out, const Tensor& order, const Context& context) {
                   ops::transpose(links, out, order, context);
                   return 0;
                 });
}

nb::object invert_order(nb::handle order, nb::handle size) {
  Call call;
  const Tensor given = call.indices(order, "order");
  const Allocated places = allocate_ids(call, read_count(size, "size"), given.size());
  call.run([&](const Context& context) { ops::invert_order(given, places.second, context); });
  return places.first;
}

/// For a sparse gradient: its indices, and the rows or places that its values come from.
nb::object list_sparse(nb::handle ids, nb::handle size, nb::handle by_rows) {
  Call call;
  const Links links{read_ragged(call, ids, "ids", Role::input), read_count(size, "size")};
  const std::int64_t count = links.ids.values.size();
  const bool is_by_rows = read_flag(by_rows, "by_rows");
  const Allocated indices = call.allocate_indices(count);
  const Allocated sources = call.allocate_indices(count);
  call.run([&](const Context& context) {
    ops::list_sparse(links, is_by_rows, indices.second, sources.second, context);
  });
  return nb::make_tuple(indices.first, in_rows_of(ids, sources.first));
}

/// An index_select whose ids differ, and whose gradient is so another one, by `back`.
nb::object reorder(nb::handle x, nb::handle order, nb::handle /*back*/, nb::handle /*out*/) {
  Call call;
  const Tensor values = call.input(x, "the values");
  const Tensor chosen = call.indices(order, "links");
  check_device(chosen.device, "links", call.device());
  const Allocated result =
      call.allocate({values.dtype, ops::index_select_shape(values, chosen, 0)});
  call.run([&](const Context& context) {
    ops::copy_slices(rows_along(values, 0, "the values"), chosen, result.second, context);
  });
  return result.first;
}

/// A copy of `x` in the places of `like`, and in its layout.
nb::object align(nb::handle /*function*/, nb::handle x, nb::handle like, nb::handle label,
                 nb::handle like_label, nb::handle /*out*/) {
  const std::string own_name = str_of(label);
  const std::string like_name = str_of(like_label);
  Call call;
  const Input from = read_operand(call, x, own_name.c_str(), Role::input);
  const Input model = read_operand(call, like, like_name.c_str(), Role::input);
  const Output output =
      allocate_like(call, like, model, ops::aligned_spec(from, model), Blank::zeros);
  call.run([&](const Context& context) {
    ops::align(from, own_name.c_str(), output.operand, like_name.c_str(), output.needs_fill,
               context);
  });
  return output.object;
}

const Definitions kDefinitions([](nb::module_& module) {
  define_operator<links_from_ids, GradientTo::none>(module, "links_from_ids", "Links");
  define_operator<links_from_keys, GradientTo::none>(module, "links_from_keys", "Links.from_keys");
  define_operator<links_from_edges, GradientTo::none>(module, "links_from_edges",
                                                      "Links.from_edges");
  define_operator<transpose_links, GradientTo::none>(module, "transpose_links", "Links.T");
  define_operator<invert_order, GradientTo::none>(module, "invert_order", "Links");
  define_operator<list_sparse, GradientTo::none>(module, "list_sparse", "a backward pass");
  define_operator<reorder>(module, "reorder", "Links");
  define_family<align>(module, "align");
});

}  // namespace
}  // namespace serried::python
