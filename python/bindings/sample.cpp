#include "ops/sample/sample.h"

#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/numbers.h"
#include "bindings/operands.h"

namespace serried::python {
namespace {

/// An integer option keeps any 64 bits.
uint64_t read_bits(nb::handle object, bool is_real, Label label) {
  if (is_real) return bit_cast<uint64_t>(read_real(object, label));
  const Scalar number = read_scalar(object, label);
  if (const auto* large = std::get_if<uint64_t>(&number)) return *large;
  return read_integer(object, label);
}

/// `listed` holds the numbers of a list. What is on the host goes to the call's device.
RowOption read_option(Call& call, nb::handle object, sampling::Option option, const Dims& shape,
                      std::vector<uint64_t>& listed) {
  const ops::NamedOption& named = ops::kSampleOptions.at(option);
  const auto read = [&](nb::handle number, Label label) {
    return read_bits(number, named.is_real, label);
  };
  const DType dtype = named.is_real ? DType::float64 : DType::int64;
  if (const auto tensor = read_numbers(call, object, named.name, dtype, listed, read))
    return for_device(call, *tensor, [&] { ops::check_option(*tensor, option, shape); });
  const uint64_t bits = read(object, named.name);
  return named.is_real ? Scalar(bit_cast<double>(bits)) : Scalar(bits);
}

nb::object sample(nb::handle logits, nb::handle seed, nb::handle counter, nb::handle temperature,
                  nb::handle top_k, nb::handle top_p, nb::handle min_p, nb::handle out) {
  if (!out.is_none() && (!is_list_or_tuple(out) || nb::len(out) != 2))
    fail<TypeError>("out has type ", type_of(out), ", but must be a pair (tokens, logprobs)");
  Call call;
  const Input input = read_operand(call, logits, "logits", Role::input);
  const ops::Sample checked(input);
  const TensorSpec spec = checked.result();

  const std::array given{seed, counter, temperature, top_k, top_p, min_p};
  std::array<std::vector<uint64_t>, sampling::kOptions> listed;
  SampleOptions options;
  for (int i = 0; i < sampling::kOptions; ++i) {
    if (i == sampling::kTopK && top_k.is_none()) continue;
    options.*ops::kSampleOptions.at(i).member =
        read_option(call, given.at(i), static_cast<sampling::Option>(i), spec.shape, listed.at(i));
  }

  const auto result = [&](int place, DType dtype) {
    const nb::object own = out.is_none() ? nb::none() : nb::object(out[place]);
    if (own.is_none()) return call.allocate({call.result_dtype(dtype), spec.shape});
    return std::pair(own, call.output(own, {"out", place}));
  };
  const auto tokens = result(0, DType::int64);
  const auto logprobs = result(1, spec.dtype);
  call.run([&](const Context& context) {
    checked.run(options, tokens.second, logprobs.second, context);
  });
  return nb::make_tuple(tokens.first, logprobs.first);
}

const Definitions kDefinitions([](nb::module_& module) {
  define_operator<sample, GradientTo::none>(module, "sample");
});

}  // namespace
}  // namespace serried::python
