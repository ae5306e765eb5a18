#include "ops/reduce.h"

#include "core/checks.h"
#include "core/scalar_bits.h"
#include "cpu/reduce.h"
#include "cuda/reduce.h"

namespace serried {
namespace ops {

Reduction::Reduction(std::string_view reducer, const Ragged& x, const ReduceOptions& options)
    : x_(x) {
  check_structure(x);
  rows_ = describe(x);
  const DType input = x.values.dtype;
  if (!is_arithmetic(input)) fail<TypeError>("x has dtype ", input, ", which cannot be reduced");
  reducer_ = choose_reducer(reducer, input, options.dtype);
  dtype_ = options.dtype.value_or(default_result_dtype(reducer_, input));
  if (!is_arithmetic(dtype_)) fail<TypeError>("dtype is ", dtype_, ", which no reduction gives");
  if (options.empty) empty_bits_ = scalar_bits(*options.empty, dtype_, "empty");
}

template <class Use>
auto Reduction::with_problem(const Tensor& out, Use use) const {
  Target target{out.data, {}, {}, 0, empty_bits_.value_or(0), dtype_, empty_bits_.has_value()};
  const Source source = bind_outputs(rows_, {&out.strides, 1}, {&target, 1});
  return use(ReduceProblem{source, rows_.packed, {&reducer_, 1}, {&target, 1}});
}

void Reduction::run(const Tensor& out, const Context& context) const {
  check_device(x_.values.device, "values", context.device);
  check_device(x_.offsets.device, "offsets", context.device);
  check_output(out, "out", result(), context.device);
  check_disjoint(out, "out", x_.values, "values");
  check_disjoint(out, "out", x_.offsets, "offsets");
  if (out.size() == 0) return;
  with_problem(out, [&](const ReduceProblem& problem) {
    context.device.is_cuda() ? cuda::reduce(problem, context) : cpu::reduce(problem, context);
  });
}

cuda::Program Reduction::gpu_program() const {
  return with_problem(Tensor::contiguous(nullptr, dtype_, rows_.kept_shape), cuda::reduce_program);
}

}  // namespace ops

TensorSpec reduce_result(std::string_view reducer, const Ragged& x, const ReduceOptions& options) {
  return as_operator(reducer, [&] { return ops::Reduction(reducer, x, options).result(); });
}

void reduce(std::string_view reducer, const Ragged& x, const Tensor& out,
            const ReduceOptions& options, const Context& context) {
  as_operator(reducer, [&] { ops::Reduction(reducer, x, options).run(out, context); });
}

}  // namespace serried
