#include "ops/select/quantile.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "base/checks.h"
#include "base/dims.h"
#include "base/narrowed.h"
#include "rows/layouts.h"

namespace serried {
namespace ops {
namespace {

QuantileMethod method_named(std::string_view name) {
  constexpr std::array<std::string_view, 5> kNames{"linear", "lower", "higher", "nearest",
                                                   "midpoint"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    fail<ValueError>("method is '", name,
                     "', but must be 'linear', 'lower', 'higher', 'nearest' or 'midpoint'");
  }
  return static_cast<QuantileMethod>(found - kNames.begin());
}

void check_fraction(double q, Label label) {
  if (std::isnan(q) || q < 0 || q > 1)
    fail<ValueError>(label, " is ", q, ", but must be from 0 to 1");
}

/// Only on the host, where that needs no wait. Errors count its entries in row-major order.
void check_fractions(const Tensor& q) {
  check_view(q, "q");
  if (q.dtype != DType::float32 && q.dtype != DType::float64)
    fail<TypeError>("q has dtype ", q.dtype, ", but must have float32 or float64");
  if (q.device.is_cuda()) return;
  const Walk walk = make_walk(q, axis_range(0, q.rank()));
  for (int64_t i = 0, size = q.size(); i < size; ++i)
    check_fraction(read_fraction(q.data, walk.offset(i), q.dtype), {"q", q.rank() == 0 ? -1 : i});
}

}  // namespace

Tensor* tensor_of(Fractions& q) {
  auto* per_row = std::get_if<PerRow>(&q);
  return per_row != nullptr ? &per_row->values : std::get_if<Tensor>(&q);
}

Quantile::Quantile(const Input& x, const std::optional<Fractions>& q,
                   const QuantileOptions& options, Form form)
    : x_(x), options_(options), rows_(describe(x, options.axes)), in_parts_(form.in_parts) {
  rule_.method = q ? method_named(options.method) : QuantileMethod::median;
  rule_.skips_nan = options.skip_nan;
  for (const Part& part : rows_.parts) check_can_select(part.source, part.label);
  choose_dtype(form);
  if (is_floating(result_.dtype))
    rule_.nan_bits = convert_to_bits(not_a_number<float>(), result_.dtype);
  rule_.out.empty_bits =
      options.empty ? scalar_bits(*options.empty, result_.dtype, "empty") : rule_.nan_bits;
  if (in_parts_) result_.shape.push_back(3);
  take_fractions(q.value_or(0.5));
  leading_axes_ = result_.shape.size();
  result_.shape = followed_by(result_.shape, rows_.result_shape(options.keepdims));
}

void Quantile::choose_dtype(Form form) {
  const auto from = [&](const Part& part) {
    const DType dtype = part.source.dtype;
    return interpolates(rule_.method) && !is_floating(dtype) ? DType::float64 : dtype;
  };
  // An empty list has no dtype; NumPy would give it float64.
  DType dtype = rows_.parts.empty() ? DType::float64 : from(rows_.parts[0]);
  for (const Part& part : rows_.parts) {
    if (from(part) != dtype) {
      fail<TypeError>(part.label, " has dtype ", part.source.dtype, ", but ", rows_.parts[0].label,
                      " has ", rows_.parts[0].source.dtype, "; cast them to one first");
    }
  }
  if (form.in_parts && dtype != DType::float64) dtype = DType::float32;
  result_.dtype = form.is_narrowed && interpolates(rule_.method) ? narrowed(dtype) : dtype;
}

void Quantile::take_fractions(Fractions q) {
  const Dims& kept = rows_.kept_shape;
  rule_.count = 1;
  if (const Tensor* tensor = tensor_of(q)) {
    if (std::holds_alternative<PerRow>(q)) {
      const auto first_axes = std::span(kept).first(std::min(tensor->rank(), kept.size()));
      if (tensor->shape != Dims(first_axes))
        fail<ValueError>("q is a per_row of shape ", tensor->shape, ", but the rows have ", kept);
      q_strides_ = tensor->strides;
    } else if (tensor->rank() > 1) {
      fail<ValueError>("q has shape ", tensor->shape, ", but must be a number or a vector");
    }
    check_fractions(*tensor);
    if (std::holds_alternative<Tensor>(q) && tensor->rank() == 1) {
      rule_.count = tensor->shape[0];
      rule_.q_step = tensor->strides[0];
      result_.shape.push_back(rule_.count);
    }
    q_ = *tensor;
    rule_.q.data = tensor->data;
    rule_.q.dtype = tensor->dtype;
  } else {
    rule_.q.parameter = std::get<double>(q);
    check_fraction(rule_.q.parameter, "q");
  }
  while (q_strides_.size() < kept.size()) q_strides_.push_back(0);
}

void Quantile::run(const Tensor& out, const Context& context) const {
  check_device(x_, context.device);
  // Any dtype will do for the results of an empty list.
  check_output(out, "out", {rows_.parts.empty() ? out.dtype : result_.dtype, result_.shape},
               context.device);
  check_apart_from(out, "out", x_);
  if (q_) {
    check_device(q_->device, "q", context.device);
    check_disjoint(out, "out", *q_, "q");
  }
  if (out.size() == 0) return;

  QuantileRule rule = rule_;
  rule.out.data = out.data;
  rule.out.dtype = out.dtype;
  rule.out_step = leading_axes_ > 0 ? out.strides[leading_axes_ - 1] : 0;
  rule.part_step = in_parts_ ? out.strides[0] : 0;
  const Dims reduced_strides(std::span(out.strides).subspan(leading_axes_));
  const std::array strides{q_strides_, rows_.along_kept_axes(reduced_strides, options_.keepdims)};
  for (const Part& part : rows_.parts) {
    std::array targets{rule.q, rule.out};
    Selection lines = selection_of(bind_outputs(rows_, part, strides, targets), false);
    lines.simple = is_simple(lines.source);
    std::tie(rule.q, rule.out) = std::tuple_cat(targets);
    rule.has_nans = is_floating(lines.source.dtype);
    context.device.is_cuda() ? cuda::quantile(lines, part.table, rule, context)
                             : cpu::quantile(lines, rule, context);
  }
}

}  // namespace ops

TensorSpec quantile_result(const Input& x, const Fractions& q, const QuantileOptions& options) {
  return as_operator("quantile", [&] { return ops::Quantile(x, q, options, {}).result(); });
}

TensorSpec median_result(const Input& x, const QuantileOptions& options) {
  return as_operator("median", [&] { return ops::Quantile(x, {}, options, {}).result(); });
}

void quantile(const Input& x, const Fractions& q, const Tensor& out, const QuantileOptions& options,
              const Context& context) {
  as_operator("quantile", [&] { ops::Quantile(x, q, options, {}).run(out, context); });
}

void median(const Input& x, const Tensor& out, const QuantileOptions& options,
            const Context& context) {
  as_operator("median", [&] { ops::Quantile(x, {}, options, {}).run(out, context); });
}

}  // namespace serried
