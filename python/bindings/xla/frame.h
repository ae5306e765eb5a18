// One call from XLA: a record's arguments and results, as serried/jax/_ffi.py spells them out.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "bindings/xla/scratch.h"
#include "serried/rows.h"

namespace serried::python::xla {

/// The name of a tuple's member.
inline std::string member(std::string_view name, std::size_t i) {
  return std::string(name) + '.' + std::to_string(i);
}

class Frame {
 public:
  using Name = std::string_view;

  Frame(const abi::CallFrame& call, bool is_on_gpu);

  [[nodiscard]] const Context& context() const { return context_; }

  /// False for None.
  [[nodiscard]] bool has(Name name) const { return find(name).value != nullptr; }
  [[nodiscard]] bool is_number(Name name) const;
  [[nodiscard]] bool is_listed(Name name) const;

  /// Of a tuple that holds neither numbers alone nor arrays alone.
  [[nodiscard]] std::size_t members(Name name) const;

  /// T is bool, int64_t, double, Scalar, a string_view, a DType, or a vector or Dims of integers.
  template <class T>
  [[nodiscard]] T get(Name name) const;

  template <class T>
  [[nodiscard]] std::optional<T> optional(Name name) const {
    return has(name) ? std::optional(get<T>(name)) : std::nullopt;
  }

  /// In any layout. Offsets and lengths are int32 or int64.
  Input rows(Name name);
  /// Likewise, and so are the elements, if they are integers.
  Input index_rows(Name name);

  /// Layout is Tensor, Ragged, Padded or Batch.
  template <class Layout>
  Layout operand(Name name) {
    return in_layout<Layout>(rows(name), name);
  }
  Tensor indices(Name name) { return in_layout<Tensor>(index_rows(name), name); }

  /// The numbers of a list, where they are.
  [[nodiscard]] Tensor listed(Name name) const;
  /// An array, or a list of numbers on the call's device.
  Tensor numbers(Name name);

  Input result(std::size_t i = 0) { return rows(member("result", i)); }
  template <class Layout>
  Layout result(std::size_t i = 0) {
    return operand<Layout>(member("result", i));
  }

  /// It lasts as long as the call.
  Tensor allocate(const TensorSpec& spec);

 private:
  struct Attribute {
    std::optional<abi::AttributeType> type;
    const void* value = nullptr;
  };

  template <class Layout>
  static Layout in_layout(const Input& given, Name name) {
    if (const auto* wanted = std::get_if<Layout>(&given)) return *wanted;
    fail<TypeError>(name, " has a layout that this call does not take");
  }

  [[nodiscard]] Attribute find(Name name) const;
  [[nodiscard]] const abi::Numbers* find_numbers(Name name) const;
  [[nodiscard]] Tensor buffer(std::int32_t number) const;
  Input read_rows(Name name, bool holds_indices);
  Tensor widened(const Tensor& indices);

  const abi::CallFrame& call_;
  Scratch scratch_;
  Context context_;
};

template <>
Scalar Frame::get(Name name) const;
template <>
std::int64_t Frame::get(Name name) const;
template <>
bool Frame::get(Name name) const;
template <>
double Frame::get(Name name) const;
template <>
std::string_view Frame::get(Name name) const;
template <>
DType Frame::get(Name name) const;
template <>
std::vector<std::int64_t> Frame::get(Name name) const;
template <>
Dims Frame::get(Name name) const;

}  // namespace serried::python::xla
