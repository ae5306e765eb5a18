#include "ops/select/select.h"

#include "base/checks.h"
#include "base/dims.h"
#include "ops/copy/cast.h"
#include "ops/offsets/back_ends.h"
#include "ops/select/problem.h"
#include "ops/take/places.h"
#include "rows/batch_table.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"

namespace serried {

void check_can_select(const Source& source, Label label) {
  if (!is_arithmetic(source.dtype))
    fail<TypeError>(label, " has dtype ", source.dtype, ", which cannot be ordered");
  if (source.longest > kLongestSelectedRow)
    fail<ValueError>("a row of ", label.name, " may have ", source.longest,
                     " values, but the limit is ", kLongestSelectedRow);
}

Selection selection_of(const Source& source, bool largest) {
  Selection selection{};
  selection.source = source;
  selection.counts = {source.rows};
  selection.features = make_divisor(source.features);
  selection.rule = KeyRule::of(source.dtype, largest);
  selection.walked = !source.is_straight() || source.walk.strides.along[0] != 1;
  return selection;
}

namespace ops {
namespace {

using Layout = TopKSpec::Layout;

Sink sink_of(const RowSet& rows) {
  const int bytes = info(rows.source.dtype).bytes;
  return {rows.source, bytes, rows.source.walk.strides.along[0] * bytes};
}

void check_result(const Input& out, const char* name, const TopKSpec& spec) {
  const auto layout = static_cast<std::size_t>(spec.layout);
  if (out.index() != layout)
    fail<TypeError>(name, " is ", layout_name(out.index()), ", but the result is ",
                    layout_name(layout));
  Dims shape = spec.shape;
  if (const Tensor* indices = indices_of(out)) {
    const int place_axis = spec.layout == Layout::ragged ? 0 : 1;
    const Dims& given = elements_of(out).shape;
    if (!spec.shares_rows && given.size() > place_axis)
      shape[place_axis] = std::max(shape[place_axis], given[place_axis]);
    check_index_vector(*indices, name);
    const int64_t rows = indices->shape[0] - 1 + place_axis;
    if (rows != spec.rows)
      fail<ValueError>(name, " has ", rows, " rows, but the result has ", spec.rows);
    check_index_dtype(indices->dtype, name, spec.shape[place_axis] + 1);
  }
  check_shape(out, name, shape);
}

void run_selection(SelectProblem& problem, const Context& context) {
  Selection& selection = problem.selection;
  const auto suits = [](const Sink& sink) { return sink.bytes == 0 || is_simple(sink.rows); };
  selection.simple =
      is_simple(selection.source) && suits(selection.values) && suits(selection.indices);
  if (selection.line_count() == 0 || selection.source.longest == 0 || selection.counts.most == 0)
    return;
  context.device.is_cuda() ? cuda::select(problem, context) : cpu::select(selection, context);
}

}  // namespace

Select::Select(const Input& x, const Count& k, const SelectOptions& options)
    : x_(x),
      k_tensor_(std::get_if<Tensor>(&k)),
      options_(options),
      rows_(rows_along(x, options.axis, "x")),
      counts_{rows_.source.rows},
      takes_whole_rows_(std::holds_alternative<WholeRow>(k) && !options.max_k) {
  check_can_select(rows_.source, "x");
  if (options.max_k) {
    check_not_negative(*options.max_k, "max_k");
    counts_.most = *options.max_k;
  }
  if (const auto* number = std::get_if<int64_t>(&k)) {
    check_not_negative(*number, "k");
    counts_.most = std::min(counts_.most, *number);
    if (std::holds_alternative<Tensor>(x) && counts_.most > longest())
      fail<ValueError>("k is ", *number, ", but the axis of x has size ", longest());
  }
  counts_.most = std::min(counts_.most, longest());
  if (k_tensor_ != nullptr) take_counts(*k_tensor_);
}

void Select::take_counts(const Tensor& k) {
  if (const auto* dense = std::get_if<Tensor>(&x_)) {
    if (dense->rank() != 2 || !options_.axis)
      fail<ValueError>("k is a tensor, so a dense x must be a matrix with an axis, but has shape ",
                       dense->shape);
    rows_ = matrix_rows(*dense, *options_.axis);
    counts_.rows = rows_.source.rows;
  }
  Tensor limits = k;
  if (k.rank() == 0) limits = {k.data, k.dtype, k.device, rows_.outer, {0}};
  if (limits.shape != rows_.outer)
    fail<ValueError>("k has shape ", k.shape, ", but x has ", counts_.rows.count, " rows");
  check_index_vector(limits, "k");
  counts_.limits = index_array(limits);
  if (k.device.is_cuda()) return;
  const int64_t bad =
      cpu::find_bad_index({counts_.limits, counts_.rows.count, kHighest<int64_t>, false});
  if (bad >= 0)
    fail<ValueError>(Label("k", k.rank() == 0 ? -1 : bad), " is ", counts_.limits[bad],
                     ", but must not be negative");
}

TopKSpec Select::result() const {
  const Rows& rows = rows_.source.rows;
  TopKSpec spec{Layout::padded, rows_.outer, rows.count,
                takes_whole_rows_ && indices_of(x_) != nullptr};
  if (const auto* batch = std::get_if<Batch>(&x_)) {
    int64_t size = 0;
    for (int64_t i = 0; i < rows.count; ++i)
      size += std::min(batch->table().length(i), counts_.most);
    return {Layout::ragged, {size}, rows.count, false};
  }
  if (std::holds_alternative<Ragged>(x_)) {
    const bool may_keep_all =
        spec.shares_rows || (counts_.most > 0 && rows.count > rows.values / counts_.most);
    spec.layout = Layout::ragged;
    spec.shape = {may_keep_all ? rows.values : rows.count * counts_.most};
  } else {
    const auto* dense = std::get_if<Tensor>(&x_);
    if (dense != nullptr && k_tensor_ == nullptr) spec.layout = Layout::dense;
    const bool stays_0d =
        dense != nullptr && dense->rank() == 0 && options_.axis && counts_.most == 1;
    if (!stays_0d) spec.shape.push_back(counts_.most);
  }
  for (const int64_t dim : rows_.features) spec.shape.push_back(dim);
  return spec;
}

Selection Select::selection() const {
  Selection selection = selection_of(rows_.source, options_.largest);
  selection.counts = counts_;
  selection.key_bits = key_bits_;
  return selection;
}

void Select::check_inputs(const Input& out, const char* name, const Context& context) const {
  check_device(x_, context.device);
  check_output(out, name, context.device, {{x_, "x"}});
  if (k_tensor_ == nullptr) return;
  check_device(k_tensor_->device, "k", context.device);
  check_output(out, name, context.device, {{*k_tensor_, "k"}});
}

RowSet Select::rows_of_result(const Input& out, const TopKSpec& spec) const {
  if (const auto* dense = std::get_if<Tensor>(&out))
    return dense_rows(*dense, rows_.outer.size(), std::min(rows_.outer.size() + 1, dense->rank()));
  RowSet rows = rows_along(out, -1, "out");
  if (spec.shares_rows) rows.source.rows = rows_.source.rows;
  return rows;
}

void Select::write_indices(const Input& out, const TopKSpec& spec, const Context& context) const {
  const Tensor& indices = *indices_of(out);
  if (spec.shares_rows) return ops::cast(*indices_of(x_), indices, {}, context);
  if (spec.layout == Layout::padded)
    return (context.device.is_cuda() ? cuda::row_lengths : cpu::row_lengths)(
        counts_, index_array(indices), context);
  if (!context.device.is_cuda())
    return cpu::offsets_from_lengths(counts_, index_array(indices), context);
  cuda::offsets_from_counts(counts_, rows_.table, index_array(indices), context);
}

void Select::run(const Input* values, const Input* indices, const Context& context) const {
  const TopKSpec spec = result();
  const bool both = values != nullptr && indices != nullptr;
  const std::array<std::pair<const Input*, const char*>, 2> outputs{
      {{values, both ? "out[0]" : "out"}, {indices, both ? "out[1]" : "out"}}};
  std::vector<const Input*> with_new_indices;
  for (const auto& [out, name] : outputs) {
    if (out == nullptr) continue;
    check_result(*out, name, spec);
    check_inputs(*out, name, context);
    const Tensor* own = indices_of(*out);
    if (own == nullptr) continue;
    for (const auto& [other, other_name] : outputs) {
      if (other != nullptr)
        check_disjoint(elements_of(*other), other_name, *own, "the result's offsets or lengths");
    }
    if (spec.shares_rows && coincide(*own, *indices_of(x_))) continue;
    if (!with_new_indices.empty() && coincide(*own, *indices_of(*values))) continue;
    check_inputs(*own, "the result's offsets or lengths", context);
    if (!with_new_indices.empty())
      check_disjoint(*own, "the rows of out[1]", *indices_of(*values), "those of out[0]");
    with_new_indices.push_back(out);
  }
  if (values != nullptr && !is_empty_batch(x_)) check_dtype(*values, outputs[0].second, dtype());
  if (indices != nullptr)
    check_index_dtype(elements_of(*indices).dtype, outputs[1].second, longest());
  if (both) check_disjoint(elements_of(*indices), "out[1]", elements_of(*values), "out[0]");

  for (const Input* out : with_new_indices) write_indices(*out, spec, context);
  SelectProblem problem{selection(), rows_.table, nullptr};
  problem.selection.keeps_rows = takes_whole_rows_ && !std::holds_alternative<Batch>(x_);
  for (const auto& [out, name] : outputs) {
    if (out == nullptr) continue;
    const RowSet rows = rows_of_result(*out, spec);
    (out == values ? problem.selection.values : problem.selection.indices) = sink_of(rows);
    if (fills_outside(*out, options_.fill_outside && spec.shares_rows))
      fill_rows(rows, std::nullopt, out == values ? 0 : ~uint64_t{0}, context);
  }
  run_selection(problem, context);
}

void Select::run_mask(const Input& out, const Context& context) const {
  check_like(out, "out", x_, "x", shape_of(x_));
  check_inputs(out, "out", context);
  const auto* dense = std::get_if<Tensor>(&out);
  RowSet rows = dense != nullptr && k_tensor_ != nullptr
                    ? matrix_rows(*dense, options_.axis.value_or(-1))
                    : rows_along(out, options_.axis, "out");
  if (!rows.has_plain_rows())
    fail<ValueError>(
        "out has a row with several strides, or strided tensors in a list; pass contiguous ones");
  if (!is_arithmetic(rows.source.dtype))
    fail<TypeError>("a mask cannot have dtype ", rows.source.dtype);
  rows.share_rows(rows_);

  fill_rows(rows, 0, fills_outside(out, options_.fill_outside) ? std::optional(0) : std::nullopt,
            context);
  SelectProblem problem{selection(), rows_.table, rows.table};
  problem.selection.values = sink_of(rows);
  problem.selection.mark = scalar_bits(int64_t{1}, rows.source.dtype, "1");
  run_selection(problem, context);
}

std::size_t Select::scratch_bytes() const {
  return std::max(cuda::select_scratch_bytes(selection()),
                  cuda::offsets_scratch_bytes(counts_.rows.count));
}

std::vector<cuda::Program> Select::gpu_programs() const {
  return cuda::select_programs(selection());
}

}  // namespace ops

TopKSpec topk_result(const Input& x, const Count& k, const SelectOptions& options) {
  return as_operator("topk", [&] { return ops::Select(x, k, options).result(); });
}

void topk(const Input& x, const Count& k, const std::optional<Input>& values,
          const std::optional<Input>& indices, const SelectOptions& options,
          const Context& context) {
  as_operator("topk", [&] {
    ops::Select(x, k, options)
        .run(values ? &*values : nullptr, indices ? &*indices : nullptr, context);
  });
}

void topk_mask(const Input& x, const Count& k, const Input& out, const SelectOptions& options,
               const Context& context) {
  as_operator("topk_mask", [&] { ops::Select(x, k, options).run_mask(out, context); });
}

std::size_t topk_scratch_bytes(const Input& x, const Count& k, const SelectOptions& options) {
  return as_operator("topk", [&] { return ops::Select(x, k, options).scratch_bytes(); });
}

}  // namespace serried
