#include "ops/update/stochastic_cast.h"

#include "base/checks.h"
#include "ops/take/places.h"
#include "ops/update/update.h"
#include "rows/batch_table.h"
#include "rows/operand_checks.h"

namespace serried::ops {
namespace {

template <class... Kinds>
Argument as_argument(const std::variant<Kinds...>& given) {
  return std::visit([](const auto& own) { return Argument(own); }, given);
}

void check_rounded_dtype(DType dtype, Label label) {
  if (!is_small_float(dtype)) {
    fail<TypeError>(label, " has dtype ", dtype,
                    ", but stochastic rounding is to float16, bfloat16 or float8");
  }
}

/// A number, or one for each member. What is on the host travels as numbers.
Argument as_param(const Scale& scale) {
  const auto* tensor = std::get_if<Tensor>(&scale);
  if (tensor == nullptr) return Scalar(std::get<double>(scale));
  if (tensor->device.is_cuda()) return *tensor;
  const Scales scales{tensor->data, tensor->rank() == 0 ? 0 : tensor->strides[0], 0, tensor->dtype};
  if (tensor->rank() == 0) return Scalar(scales.at(0));
  std::vector<Scalar> numbers(tensor->size());
  for (int64_t i = 0; i < tensor->size(); ++i) numbers[i] = scales.at(i);
  return numbers;
}

JobState& job_of(bool by_row) {
  const auto make = [](const char* body) {
    return new JobState(update::built_in_definition(body, Rounding::stochastic));
  };
  const ForkDelay delay;  // a static is made under a lock
  static const std::array jobs{make("scaled"), make("scaled_by_row")};
  return *jobs.at(by_row ? 1 : 0);
}

}  // namespace

void check_rounding(const CastOptions& options) {
  const bool is_random = options.rounding == Rounding::stochastic;
  for (const auto& [key, name] :
       {std::pair(&options.seed, "seed"), {&options.counter, "counter"}}) {
    if (is_random && !*key)
      fail<TypeError>(name, " is missing; stochastic rounding needs a seed and a counter");
    if (!is_random && *key)
      fail<TypeError>(name, " is given, but only stochastic rounding takes it");
  }
}

void cast_at_random(const Input& x, Input out, const CastOptions& options, const Context& context) {
  check_like(out, "out", x, "x", shape_of(x));
  check_output(out, "out", context.device, {{x, "x", true}});
  const bool has_rows = indices_of(x) != nullptr;
  if (has_rows) share_rows(x, out);
  if (const auto* batch = std::get_if<Batch>(&out)) {
    for (const BatchTable::Group& group : batch->table().groups())
      check_rounded_dtype(group.dtype, {"out", group.first_member});
  } else {
    check_rounded_dtype(elements_of(out).dtype, "the result");
  }

  const Scale scale = options.scale.value_or(1.0);
  const auto* factors = std::get_if<Tensor>(&scale);
  const bool by_row = has_rows && factors != nullptr && factors->rank() == 1;
  Arguments arguments{{"x", as_argument(x)},
                      {"out", as_argument(out)},
                      {"scale", by_row ? Argument(PerRow{*factors}) : as_param(scale)},
                      {"seed", as_argument(options.seed.value_or(Scalar()))},
                      {"counter", as_argument(options.counter.value_or(Scalar()))}};
  if (by_row) arguments["is_wide"] = Scalar(elements_of(x).dtype == DType::float64 ? 1.0 : 0.0);
  JobState& job = job_of(by_row);
  job.run(job.prepare(arguments), context);
  if (has_rows && options.fill_outside) fill_rows(rows_along(out, -1, "out"), {}, 0, context);
}

}  // namespace serried::ops
