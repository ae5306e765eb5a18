#include "ops/sample/sample.h"

#include "base/checks.h"
#include "base/dims.h"
#include "ops/select/problem.h"
#include "rows/layouts.h"
#include "rows/lookup.h"
#include "rows/operand_checks.h"
#include "rows/row_set.h"

namespace serried {
namespace {

using sampling::Number;
using sampling::Option;
using sampling::RowElements;

/// Its strides are still to be set.
RowElements elements_of_option(const RowOption& given) {
  if (const auto* tensor = std::get_if<Tensor>(&given)) return {tensor->data, tensor->dtype, {}, 0};
  return std::visit(
      []<class T>(T number) {
        return RowElements{nullptr, kDTypeOf<T>, {}, bit_cast<uint64_t>(number)};
      },
      std::get<Scalar>(given));
}

void check_value(double value, Option option, Label label) {
  const auto require = [&](bool holds, const char* range) {
    if (!holds) fail<ValueError>(label, " is ", value, ", but must be ", range);
  };
  if (option == sampling::kTemperature) require(value >= 0, "0 or more");
  if (option == sampling::kTopP) require(value > 0 && value <= 1, "above 0 and at most 1");
  if (option == sampling::kMinP) require(value >= 0 && value <= 1, "from 0 to 1");
}

void check_results(const Input& logits, const RowSet& rows, const SampleOptions& options,
                   const Tensor& tokens, const Tensor& logprobs, Device device) {
  check_index_dtype(tokens.dtype, "out[0]", rows.source.longest);
  check_output(tokens, "out[0]", {tokens.dtype, rows.outer}, device);
  check_output(logprobs, "out[1]", {real_dtype(rows.source.dtype), rows.outer}, device);
  check_disjoint(logprobs, "out[1]", tokens, "out[0]");
  for (const auto& [out, name] : {std::pair(&tokens, "out[0]"), std::pair(&logprobs, "out[1]")}) {
    check_apart_from(*out, name, logits, "logits");
    for (const ops::NamedOption& option : ops::kSampleOptions) {
      if (const auto* tensor = std::get_if<Tensor>(&(options.*option.member)))
        check_disjoint(*out, name, *tensor, option.name);
    }
  }
}

sampling::Requests make_requests(const RowSet& rows, const SampleOptions& options,
                                 const Tensor& tokens, const Tensor& logprobs) {
  sampling::Requests requests{};
  requests.source = rows.source;
  requests.tokens = elements_of_option(tokens);
  requests.logprobs = elements_of_option(logprobs);
  requests.shares_seed = true;
  std::array<MergeOperand, sampling::kOptions + 2> operands{
      {{&tokens.strides, &requests.tokens.strides},
       {&logprobs.strides, &requests.logprobs.strides}}};
  std::size_t count = 2;
  for (int i = 0; i < sampling::kOptions; ++i) {
    const RowOption& given = options.*ops::kSampleOptions.at(i).member;
    requests.options[i] = elements_of_option(given);
    const auto* tensor = std::get_if<Tensor>(&given);
    if (tensor == nullptr || tensor->rank() == 0) continue;
    operands.at(count++) = {&tensor->strides, &requests.options[i].strides};
    if (i == sampling::kSeed) requests.shares_seed = false;
  }
  requests.axes =
      merge_axes(rows.outer, axis_range(0, rows.outer.size()), {operands.data(), count});
  return requests;
}

}  // namespace

void ops::check_option(const RowOption& given, Option option, const Dims& shape) {
  const auto [name, member, is_real] = kSampleOptions.at(option);
  RowElements elements = elements_of_option(given);
  const DType dtype = elements.dtype;
  if (!is_integer(dtype) && !(is_real && is_floating(dtype) && is_arithmetic(dtype)))
    fail<TypeError>(name, " has dtype ", dtype, ", but must hold ",
                    is_real ? "real numbers" : "integers");
  const auto* tensor = std::get_if<Tensor>(&given);
  if (tensor == nullptr)
    return check_value(Number{elements.shared_bits, dtype}.real<double>(), option, name);

  check_view(*tensor, name);
  if (tensor->rank() > 0 && tensor->shape != shape)
    fail<ValueError>(name, " has shape ", tensor->shape,
                     ", but must be one number, or have one for each row in shape ", shape);
  if (!is_real || tensor->device.is_cuda()) return;
  const Walk walk = make_walk(*tensor, axis_range(0, tensor->rank()));
  elements.strides = walk.strides;
  for (int64_t i = 0, count = tensor->size(); i < count; ++i) {
    check_value(Number::load(elements, walk.axes, i).real<double>(), option,
                {name, tensor->rank() > 0 ? i : -1});
  }
}

ops::Sample::Sample(const Input& logits)
    : logits_(logits), rows_(rows_along(logits, -1, "logits")) {
  const DType dtype = rows_.source.dtype;
  if (!is_floating(dtype) || !is_arithmetic(dtype))
    fail<TypeError>("logits has dtype ", dtype,
                    ", but must be float16, bfloat16, float32 or float64");
  if (rows_.features.size() > 0)
    fail<ValueError>("logits has features of shape ", rows_.features, ", but must have none");
  check_can_select(rows_.source, "logits");
}

TensorSpec ops::Sample::result() const { return {real_dtype(rows_.source.dtype), rows_.outer}; }

void ops::Sample::run(const SampleOptions& options, const Tensor& tokens, const Tensor& logprobs,
                      const Context& context) const {
  check_device(logits_, context.device, "logits");
  for (int i = 0; i < sampling::kOptions; ++i) {
    const RowOption& given = options.*kSampleOptions.at(i).member;
    if (const auto* tensor = std::get_if<Tensor>(&given))
      check_device(tensor->device, kSampleOptions.at(i).name, context.device);
    check_option(given, static_cast<Option>(i), rows_.outer);
  }
  check_results(logits_, rows_, options, tokens, logprobs, context.device);
  if (rows_.source.rows.count == 0) return;
  const sampling::Requests requests = make_requests(rows_, options, tokens, logprobs);
  const Selection lines = selection_of(rows_.source, true);
  context.device.is_cuda() ? cuda::sample(requests, lines, rows_.table, context)
                           : cpu::sample(requests, lines, context);
}

TensorSpec sample_result(const Input& logits) {
  return as_operator("sample", [&] { return ops::Sample(logits).result(); });
}

void sample(const Input& logits, const SampleOptions& options, const Tensor& tokens,
            const Tensor& logprobs, const Context& context) {
  as_operator("sample", [&] { ops::Sample(logits).run(options, tokens, logprobs, context); });
}

}  // namespace serried
