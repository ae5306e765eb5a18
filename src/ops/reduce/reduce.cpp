#include "ops/reduce/reduce.h"

#include <array>
#include <cmath>

#include "base/checks.h"
#include "base/narrowed.h"
#include "ops/reduce/problem.h"
#include "rows/layouts.h"

namespace serried {
namespace ops {
namespace {

std::string_view norm_reducer(double ord) {
  if (std::isinf(ord)) return ord > 0 ? "norm inf" : "norm -inf";
  if (ord < 0 || std::isnan(ord))
    fail<ValueError>("ord is ", ord, ", but must be 0, above 0, inf or -inf");
  return ord == 0 ? "norm 0" : ord == 1 ? "norm 1" : ord == 2 ? "norm 2" : "norm p";
}

/// Saturating or rounding an index would make it point at another value.
void check_counts_exactly(DType dtype, const Description& rows, bool replaces_empty) {
  int64_t longest = 0;
  for (const Part& part : rows.parts) longest = std::max(longest, part.source.longest);
  // One of the last two indices is odd, and a float loses odd numbers first.
  for (const int64_t index : {longest - 1, longest - 2, replaces_empty ? 0L : -1L}) {
    if (index >= (replaces_empty ? 0 : -1) && !holds_exactly(dtype, index)) {
      fail<ValueError>("dtype is ", dtype, ", which cannot hold the index ", index);
    }
  }
}

}  // namespace

Reduction::Reduction(std::span<const std::string_view> reducers, const Input& x,
                     const CheckedLookup* lookup, const ReduceOptions& options, bool narrow_results)
    : x_(x),
      lookup_(lookup),
      options_(options),
      rows_(describe(x, options.axes)),
      result_shape_(rows_.result_shape(options.keepdims)) {
  if (lookup != nullptr) {
    Part& part = rows_.parts.front();
    part.source.rows = lookup->rows();
    part.source.longest = part.source.rows.values;
    part.label = "table";
  }
  if (reducers.empty() || reducers.size() > kMaxReducers) {
    fail<ValueError>("there are ", reducers.size(), " reducers, but a call takes 1 to ",
                     kMaxReducers);
  }
  for (const Part& part : rows_.parts) {
    if (!is_arithmetic(part.source.dtype)) {
      fail<TypeError>(part.label, " has dtype ", part.source.dtype, ", which cannot be reduced");
    }
  }
  if (options.dtype && !is_arithmetic(*options.dtype)) {
    fail<TypeError>("dtype is ", *options.dtype, ", which no reduction gives");
  }
  if (!std::isfinite(options.correction)) {
    fail<ValueError>("correction is ", options.correction, ", but must be finite");
  }

  for (const std::string_view name : reducers) {
    const bool norm = name == "norm";
    if (!norm && name.starts_with("norm"))
      fail<ValueError>("there is no reducer named '", name, "'");
    Statistic statistic{
        norm ? norm_reducer(options.ord) : name, norm ? options.ord : options.correction, {}, {}};
    statistic.dtype = result_dtype(statistic.reducer);
    if (narrow_results) statistic.dtype = narrowed(statistic.dtype);
    if (name.starts_with("arg") && statistic.dtype != DType::int64)
      check_counts_exactly(statistic.dtype, rows_, options.empty.has_value());
    if (options.empty) statistic.empty_bits = scalar_bits(*options.empty, statistic.dtype, "empty");
    statistics_.push_back(statistic);
  }
}

ReducerChoice Reduction::choose(std::string_view reducer, DType input) const {
  return choose_reducer(reducer, input, options_.dtype, options_.skip_nan);
}

DType Reduction::result_dtype(std::string_view reducer) const {
  const auto from = [&](DType input) {
    return default_result_dtype(choose(reducer, input), input);
  };
  // An empty list has no dtype; NumPy would give it float64.
  const DType first = from(rows_.parts.empty() ? DType::float64 : rows_.parts.front().source.dtype);
  if (options_.dtype) return *options_.dtype;
  for (std::size_t i = 1; i < rows_.parts.size(); ++i) {
    const Part& part = rows_.parts[i];
    if (from(part.source.dtype) != first)
      check_same_dtype(part.source.dtype, part.label, rows_.parts.front().source.dtype);
  }
  return first;
}

template <class Use>
void Reduction::for_each_problem(std::span<const Tensor> out, Use use) const {
  std::vector<Dims> strides;
  strides.reserve(out.size());
  for (const Tensor& tensor : out)
    strides.push_back(rows_.along_kept_axes(tensor.strides, options_.keepdims));
  std::vector<Target> targets(out.size());
  std::array<ReducerChoice, kMaxReducers> choices{};
  std::optional<Linking> linking;
  if (lookup_ != nullptr) linking = lookup_->linking(false);
  for (const Part& part : rows_.parts) {
    for (std::size_t i = 0; i < out.size(); ++i) {
      const Statistic& statistic = statistics_[i];
      choices[i] = choose(statistic.reducer, part.source.dtype);
      const auto empty = statistic.empty_bits
                             ? statistic.empty_bits
                             : own_limit_bits(choices[i], part.source.dtype, statistic.dtype);
      targets[i] = {
          out[i].data,      {}, {}, statistic.parameter, empty.value_or(0), statistic.dtype,
          empty.has_value()};
    }
    use(ReduceProblem{bind_outputs(rows_, part, strides, targets),
                      part.packed,
                      part.table,
                      {choices.data(), out.size()},
                      targets,
                      linking ? &*linking : nullptr});
  }
}

void Reduction::run(std::span<const Tensor> out, const Context& context) const {
  if (out.size() != statistics_.size()) {
    fail<ValueError>("out has ", out.size(), " tensors, but there are ", statistics_.size(),
                     " results");
  }
  if (lookup_ != nullptr) lookup_->check_device(context.device);
  check_device(x_, context.device);
  const auto label = [&](std::size_t i) { return out_label(i, out.size()); };
  for (std::size_t i = 0; i < out.size(); ++i) {
    // Any dtype will do for the results of an empty list.
    check_output(out[i], label(i),
                 {rows_.parts.empty() ? out[i].dtype : statistics_[i].dtype, result_shape_},
                 context.device);
    if (lookup_ != nullptr) lookup_->check_apart_from(out[i], label(i));
    check_apart_from(out[i], label(i), x_);
    for (std::size_t earlier = 0; earlier < i; ++earlier)
      check_disjoint(out[i], label(i), out[earlier], label(earlier));
  }
  if (out.front().size() == 0) return;
  for_each_problem(out, [&](const ReduceProblem& problem) {
    context.device.is_cuda() ? cuda::reduce(problem, context) : cpu::reduce(problem, context);
  });
}

std::vector<cuda::Program> Reduction::gpu_programs() const {
  std::vector<Tensor> out;
  out.reserve(statistics_.size());
  for (const Statistic& statistic : statistics_)
    out.push_back(Tensor::contiguous(nullptr, statistic.dtype, result_shape_));
  std::vector<cuda::Program> programs;
  for_each_problem(out, [&](const ReduceProblem& problem) {
    programs.push_back(cuda::reduce_program(problem));
  });
  return programs;
}

}  // namespace ops

TensorSpec reduce_result(std::string_view reducer, const Input& x, const ReduceOptions& options) {
  return as_operator(reducer, [&] { return ops::Reduction({&reducer, 1}, x, options).result(0); });
}

void reduce(std::string_view reducer, const Input& x, const Tensor& out,
            const ReduceOptions& options, const Context& context) {
  as_operator(reducer, [&] { ops::Reduction({&reducer, 1}, x, options).run({&out, 1}, context); });
}

void stats(std::span<const std::string_view> reducers, const Input& x, std::span<const Tensor> out,
           const ReduceOptions& options, const Context& context) {
  as_operator("stats", [&] { ops::Reduction(reducers, x, options).run(out, context); });
}

TensorSpec reduce_result(std::string_view reducer, const Lookup& x, const ReduceOptions& options) {
  return as_operator(
      reducer, [&] { return ops::Reduction({&reducer, 1}, CheckedLookup(x), options).result(0); });
}

void reduce(std::string_view reducer, const Lookup& x, const Tensor& out,
            const ReduceOptions& options, const Context& context) {
  as_operator(reducer, [&] {
    ops::Reduction({&reducer, 1}, CheckedLookup(x), options).run({&out, 1}, context);
  });
}

void stats(std::span<const std::string_view> reducers, const Lookup& x, std::span<const Tensor> out,
           const ReduceOptions& options, const Context& context) {
  as_operator("stats",
              [&] { ops::Reduction(reducers, CheckedLookup(x), options).run(out, context); });
}

}  // namespace serried
