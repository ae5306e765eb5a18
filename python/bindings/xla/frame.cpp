#include "bindings/xla/frame.h"

#include <algorithm>

#include "base/checks.h"
#include "bindings/array.h"
#include "ops/copy/cast.h"
#include "runtime/cuda/transfer.h"

namespace serried::python::xla {
namespace {

using abi::ElementType;

/// An operand is an int32 array: the layout, numbered as in Input, and then its buffers' numbers.
enum class Layout : unsigned char { dense, ragged, padded, batch };

constexpr std::array<std::pair<ElementType, DType>, kDTypeCount> kDTypes{{
    {ElementType::f32, DType::float32},
    {ElementType::s32, DType::int32},
    {ElementType::bf16, DType::bfloat16},
    {ElementType::f16, DType::float16},
    {ElementType::f64, DType::float64},
    {ElementType::s64, DType::int64},
    {ElementType::s16, DType::int16},
    {ElementType::s8, DType::int8},
    {ElementType::u64, DType::uint64},
    {ElementType::u32, DType::uint32},
    {ElementType::u16, DType::uint16},
    {ElementType::u8, DType::uint8},
    {ElementType::pred, DType::boolean},
    {ElementType::f8e4m3fn, DType::float8_e4m3fn},
    {ElementType::f8e5m2, DType::float8_e5m2},
    {ElementType::c64, DType::complex64},
    {ElementType::c128, DType::complex128},
}};

DType dtype_from(ElementType type) {
  for (const auto& [theirs, ours] : kDTypes) {
    if (theirs == type) return ours;
  }
  fail<TypeError>("an array has a dtype that serried does not support");
}

std::string_view text_of(const abi::String* text) { return {text->data, text->size}; }

}  // namespace

Frame::Frame(const abi::CallFrame& call, bool is_on_gpu) : call_(call), scratch_(call, is_on_gpu) {
  if (!is_on_gpu) return;
  const abi::Api& api = *call.api;
  abi::GetStream stream{{}, call.invocation, nullptr};
  abi::GetDevice device{{}, call.invocation, 0};
  if (!succeeded(api, api.get_stream(&stream)) || !succeeded(api, api.get_device(&device)))
    fail<RuntimeError>("XLA names no stream to run on");
  context_ = {Device::cuda(device.ordinal), stream.stream, &scratch_};
}

Frame::Attribute Frame::find(Name name) const {
  const abi::Attributes& all = call_.attributes;
  const std::span names(all.names, all.size);
  const auto found = std::ranges::lower_bound(names, name, {}, text_of);
  if (found == names.end() || text_of(*found) != name) return {};
  return {all.types[found - names.begin()], all.values[found - names.begin()]};
}

const abi::Numbers* Frame::find_numbers(Name name) const {
  const auto [type, value] = find(name);
  return type == abi::AttributeType::array ? static_cast<const abi::Numbers*>(value) : nullptr;
}

bool Frame::is_number(Name name) const { return find(name).type == abi::AttributeType::scalar; }

bool Frame::is_listed(Name name) const {
  const abi::Numbers* numbers = find_numbers(name);
  return numbers != nullptr && numbers->type != ElementType::s32;
}

std::size_t Frame::members(Name name) const {
  std::size_t count = 0;
  while (has(member(name, count)) || has(member(member(name, count), 0))) ++count;
  return count;
}

template <>
Scalar Frame::get(Name name) const {
  if (!is_number(name)) fail<TypeError>(name, " must be a Python number");
  const auto [type, data] = *static_cast<const abi::Number*>(find(name).value);
  if (type == ElementType::f64) return *static_cast<const double*>(data);
  if (type == ElementType::u64) return *static_cast<const std::uint64_t*>(data);
  return *static_cast<const std::int64_t*>(data);
}

template <>
std::int64_t Frame::get(Name name) const {
  const Scalar number = is_number(name) ? get<Scalar>(name) : 0.0;
  if (const auto* integer = std::get_if<std::int64_t>(&number)) return *integer;
  fail<TypeError>(name, " must be a Python integer");
}

template <>
bool Frame::get(Name name) const {
  return get<std::int64_t>(name) != 0;
}

template <>
double Frame::get(Name name) const {
  return std::visit([](auto number) { return static_cast<double>(number); }, get<Scalar>(name));
}

template <>
std::string_view Frame::get(Name name) const {
  const auto [type, value] = find(name);
  if (type != abi::AttributeType::string) fail<TypeError>(name, " must be a string");
  return text_of(static_cast<const abi::String*>(value));
}

template <>
DType Frame::get(Name name) const {
  if (const auto dtype = dtype_named(get<std::string_view>(name))) return *dtype;
  fail<TypeError>(name, " is no dtype that serried supports");
}

template <>
std::vector<std::int64_t> Frame::get(Name name) const {
  if (!is_listed(name)) return {get<std::int64_t>(name)};
  const Tensor all = listed(name);
  if (all.dtype != DType::int64) fail<TypeError>(name, " must hold integers");
  const auto* first = static_cast<const std::int64_t*>(all.data);
  return {first, first + all.size()};
}

template <>
Dims Frame::get(Name name) const {
  return Dims(get<std::vector<std::int64_t>>(name));
}

Tensor Frame::listed(Name name) const {
  const abi::Numbers& numbers = *find_numbers(name);
  return Tensor::contiguous(numbers.data, dtype_from(numbers.type),
                            {static_cast<std::int64_t>(numbers.size)});
}

Tensor Frame::numbers(Name name) {
  if (!is_listed(name)) return operand<Tensor>(name);
  const Tensor host = listed(name);
  if (!context_.device.is_cuda()) return host;
  const Tensor placed = allocate({host.dtype, host.shape});
  cuda::upload(context_, placed.data, host.data, host.size() * info(host.dtype).bytes);
  return placed;
}

Tensor Frame::allocate(const TensorSpec& spec) {
  Tensor made = Tensor::contiguous(nullptr, spec.dtype, spec.shape, context_.device);
  made.data = scratch_.allocate(made.size() * info(spec.dtype).bytes);
  return made;
}

Tensor Frame::buffer(std::int32_t number) const {
  const std::int64_t inputs = call_.inputs.size;
  const abi::Buffer& given =
      *(number < inputs ? call_.inputs.each[number] : call_.outputs.each[number - inputs]);
  Tensor tensor = Tensor::contiguous(given.data, dtype_from(given.type),
                                     Dims(std::span(given.shape, given.rank)), context_.device);
  if (tensor.rank() > 0) return tensor;
  if (const auto outline = optional<Dims>(member("outline", number))) {
    tensor.shape = *outline;
    for (int axis = 0; axis < outline->size(); ++axis) tensor.strides.push_back(0);
  }
  return tensor;
}

Tensor Frame::widened(const Tensor& indices) {
  if (!is_integer(indices.dtype) || is_index_dtype(indices.dtype)) return indices;
  const Tensor wide = allocate({DType::int64, indices.shape});
  ops::cast(indices, wide, {}, context_);
  return wide;
}

Input Frame::read_rows(Name name, bool holds_indices) {
  const abi::Numbers* spelled = find_numbers(name);
  if (spelled == nullptr || is_listed(name)) fail<TypeError>(name, " must be an array or rows");
  const std::span codes(static_cast<const std::int32_t*>(spelled->data), spelled->size);
  const auto elements = [&](std::int32_t number) {
    return holds_indices ? widened(buffer(number)) : buffer(number);
  };
  switch (static_cast<Layout>(codes[0])) {
    case Layout::dense:
      return elements(codes[1]);
    case Layout::ragged:
      return Ragged{elements(codes[1]), widened(buffer(codes[2]))};
    case Layout::padded:
      return Padded{elements(codes[1]), widened(buffer(codes[2]))};
    case Layout::batch:
      break;
  }
  std::vector<Tensor> tensors(codes.size() - 1);
  std::ranges::transform(codes.subspan(1), tensors.begin(), elements);
  return Batch(tensors);
}

Input Frame::rows(Name name) { return read_rows(name, false); }

Input Frame::index_rows(Name name) { return read_rows(name, true); }

}  // namespace serried::python::xla
