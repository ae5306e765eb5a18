#include "ops/links/links.h"

#include <bit>

#include "base/checks.h"
#include "ops/offsets/offsets.h"
#include "ops/select/select.h"
#include "ops/take/places.h"
#include "rows/layouts.h"
#include "rows/lookup.h"
#include "rows/operand_checks.h"
#include "runtime/temporary.h"

namespace serried {
namespace ops {
namespace {

Findings run_step(const LinkStep& step, const Context& context, bool waits = false) {
  return context.device.is_cuda() ? cuda::run_step(step, waits, context)
                                  : cpu::run_step(step, context);
}

/// The row and the place in it, where the ids have rows. Reads offsets, and so waits.
std::string position_of(const GivenIds& given, int64_t at, const Context& context) {
  if (!given.has_rows) return message('[', at, ']');
  const Rows& rows = given.rows;
  const auto start = [&](int64_t row) {
    if (rows.offsets.data == nullptr) return row * rows.capacity;
    const DType dtype = rows.offsets.wide ? DType::int64 : DType::int32;
    return read_index(Tensor::contiguous(rows.offsets.address(row), dtype, {1}, context.device), 0,
                      context);
  };
  const int64_t row = last_started(rows.count, at, SerialProbe{}, start);
  return message('[', row, "][", at - start(row), ']');
}

struct NamedVector {
  const Tensor& vector;
  const char* name;
};

/// Checks vectors that get an index below `places` for each of `links`, and the offsets of `out`.
void check_outputs(const Ragged& out, int64_t places, const Tensor* order, int64_t links,
                   std::initializer_list<NamedVector> inputs, Device device) {
  check_structure(out);
  std::vector<NamedVector> earlier(inputs);
  for (const NamedVector& input : inputs) check_device(input.vector.device, input.name, device);
  const auto check = [&](const Tensor& vector, const char* name, int64_t size, int64_t bound) {
    check_index_dtype(vector.dtype, name, bound);
    check_output(vector, name, {vector.dtype, {size}}, device);
    for (const NamedVector& other : earlier) check_disjoint(vector, name, other.vector, other.name);
    earlier.push_back({vector, name});
  };
  check(out.values, "out", links, places);
  check(out.offsets, "out.offsets", out.offsets.shape[0], links + 1);
  if (order != nullptr) check(*order, "order", links, links);
}

template <class Use>
void with_ids_below(int64_t limit, int64_t count, const Context& context, Use use) {
  with_temporary({index_dtype_for(limit), {count}}, context, use);
}

int64_t clean_and_group(const GivenIds& keys, const Ragged& order, bool check,
                        const Context& context) {
  int64_t missing = 0;
  with_ids_below(keys.limit, keys.rows.values, context, [&](const Tensor& cleaned) {
    missing = clean_ids(keys, {&cleaned}, check, context);
    group(cleaned, order, context);
  });
  return missing;
}

}  // namespace

GivenIds::GivenIds(const Tensor& ids, const char* name, int64_t limit, const char* limit_name)
    : ids(ids), rows{}, has_rows(false), name(name), limit(limit), limit_name(limit_name) {
  check_index_vector(ids, name);
  check_not_negative(limit, limit_name);
  rows = {1, ids.shape[0], {}, {}, ids.shape[0]};
}

GivenIds::GivenIds(const Ragged& ids, int64_t size) : GivenIds(ids.values, "ids", size, "size") {
  check_structure(ids);
  rows = rows_of(ids);
  has_rows = true;
}

void GivenIds::split_into(int64_t count) {
  check_not_negative(count, "the number of rows");
  rows = {count, rows.values, {}, {}, count > 0 ? rows.values / count : 0};
  has_rows = true;
}

int64_t clean_ids(const GivenIds& given, CleanedIds out, bool check, const Context& context) {
  check_device(given.ids.device, given.name, context.device);
  const auto written = [](const Tensor* vector) {
    return vector != nullptr ? index_array(*vector) : IndexArray{};
  };
  const Findings found = run_step(CleanIds{given.rows, index_array(given.ids), given.limit,
                                           written(out.ids), written(out.offsets)},
                                  context, check);
  if (!check) return 0;
  if (found.first_bad < 0) return found.missing;
  fail<ValueError>(given.name, position_of(given, found.first_bad, context), " is ",
                   read_index(given.ids, found.first_bad, context),
                   ", but must be -1, or from 0 to below ", given.limit_name, ", which is ",
                   given.limit);
}

void group(const Tensor& clean_keys, const Ragged& order, const Context& context) {
  const int64_t links = clean_keys.shape[0];
  const int64_t rows = order.offsets.shape[0] - 1;
  if (!context.device.is_cuda()) {
    return cpu::group(index_array(clean_keys), links, index_array(order.values),
                      index_array(order.offsets), rows, context);
  }
  // As unsigned numbers, the keys of -1 come last, even by the few bits that are sorted.
  const auto as_unsigned = [](Tensor keys) -> Input {
    keys.dtype = keys.dtype == DType::int32 ? DType::uint32 : DType::uint64;
    return keys;
  };
  with_temporary({clean_keys.dtype, {links}}, context, [&](const Tensor& sorted) {
    const Input keys = as_unsigned(clean_keys);
    const Input values = as_unsigned(sorted);
    const Input positions = order.values;
    const Count all = WholeRow{};
    Select sort(keys, all, {.largest = false});
    sort.sort_only(static_cast<int>(std::bit_width(static_cast<uint64_t>(rows))));
    sort.run(&values, &positions, context);
    run_step(EndGroups{index_array(sorted), links, index_array(order.values),
                       index_array(order.offsets), rows},
             context);
  });
}

void pick_ids(const Tensor& ids, const Tensor& order, const Tensor& out, const Context& context) {
  run_step(PickIds{index_array(ids), index_array(order), order.shape[0], index_array(out)},
           context);
}

void invert_order(const Tensor& order, const Tensor& places, const Context& context) {
  check_index_vector(order, "order");
  fill_rows(rows_along(places, -1, "out"), ~uint64_t{0}, std::nullopt, context);
  run_step(InvertOrder{index_array(order), order.shape[0], index_array(places), places.shape[0]},
           context);
}

void list_sparse(const Links& links, bool by_rows, const Tensor& indices, const Tensor& sources,
                 const Context& context) {
  row_ids(links.ids, sources, true, context);
  Ragged all = links.ids;
  all.offsets.strides[0] *= all.offsets.shape[0] - 1;
  all.offsets.shape[0] = 2;
  with_temporary({all.values.dtype, {1}}, context, [&](const Tensor& spare) {
    reduce("max", all, spare, {}, context);
    run_step(ListSparse{index_array(all.values), all.values.shape[0], links.size,
                        index_array(spare), by_rows, index_array(sources), index_array(indices)},
             context);
  });
}

int64_t links_from_edges(const Tensor& sources, const Tensor& targets, const Links& out,
                         const Tensor& order, bool check, const Context& context) {
  const GivenIds ids(sources, "sources", out.size, "size");
  const GivenIds keys(targets, "targets", std::max<int64_t>(out.ids.offsets.size() - 1, 0), "rows");
  const int64_t links = ids.rows.values;
  if (keys.rows.values != links)
    fail<ValueError>("targets has ", keys.rows.values, " entries, but sources has ", links);
  check_outputs(out.ids, out.size, &order, links, {{sources, "sources"}, {targets, "targets"}},
                context.device);
  int64_t missing = 0;
  with_ids_below(out.size, links, context, [&](const Tensor& cleaned) {
    clean_ids(ids, {&cleaned}, check, context);
    missing = clean_and_group(keys, {order, out.ids.offsets}, check, context);
    pick_ids(cleaned, order, out.ids.values, context);
  });
  return missing;
}

void transpose(const Links& links, const Ragged& out, const Tensor& order, const Context& context) {
  const GivenIds keys(links.ids, links.size);
  const int64_t count = keys.rows.values;
  check_outputs(out, keys.rows.count, &order, count,
                {{links.ids.values, "ids"}, {links.ids.offsets, "offsets"}}, context.device);
  if (out.offsets.shape[0] - 1 != links.size)
    fail<ValueError>("out has ", out.offsets.shape[0] - 1, " rows, but size is ", links.size);
  clean_and_group(keys, {order, out.offsets}, false, context);
  with_ids_below(keys.rows.count, count, context, [&](const Tensor& owners) {
    row_ids(links.ids, owners, true, context);
    pick_ids(owners, order, out.values, context);
  });
}

}  // namespace ops

void validate(const Links& links, const Context& context) {
  as_operator("Links", [&] {
    const ops::GivenIds ids(links.ids, links.size);
    check_device(links.ids, context.device);
    ops::validate_offsets(links.ids.offsets, ids.rows.values, context);
    ops::clean_ids(ids, {}, true, context);
  });
}

void links_from_keys(const Tensor& keys, const Ragged& ids, const Context& context) {
  as_operator("links_from_keys", [&] {
    const ops::GivenIds given(keys, "keys", std::max<int64_t>(ids.offsets.size() - 1, 0), "rows");
    const int64_t links = given.rows.values;
    ops::check_outputs(ids, links, nullptr, links, {{keys, "keys"}}, context.device);
    ops::clean_and_group(given, ids, false, context);
  });
}

void links_from_edges(const Tensor& sources, const Tensor& targets, const Links& out,
                      const Tensor& order, const Context& context) {
  as_operator("links_from_edges",
              [&] { ops::links_from_edges(sources, targets, out, order, false, context); });
}

void transpose(const Links& links, const Ragged& out, const Tensor& order, const Context& context) {
  as_operator("transpose", [&] { ops::transpose(links, out, order, context); });
}

}  // namespace serried
