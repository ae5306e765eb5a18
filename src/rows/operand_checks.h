// Checks between operands that may each have any layout.
#pragma once

#include <initializer_list>
#include <optional>

#include "base/message.h"
#include "serried/rows.h"

namespace serried {

/// The tensor that the elements of a dense, Ragged or Padded operand lie in.
template <class MaybeConstInput>
auto& elements_of(MaybeConstInput& x) {
  if (auto* ragged = std::get_if<Ragged>(&x)) return ragged->values;
  if (auto* padded = std::get_if<Padded>(&x)) return padded->data;
  return std::get<Tensor>(x);
}

/// Gives the shape of elements_of(x), or () for a Batch.
Dims shape_of(const Input& x);

/// The offsets or lengths, or null.
const Tensor* indices_of(const Input& x);

/// Gives `x` the offsets or lengths of `model`, whose layout it has.
void share_rows(const Input& model, Input& x);

/// Names the kind for an error message, as in "a Ragged".
const char* layout_name(std::size_t input_index);

/// An empty Batch has no dtype, and so suits any.
bool is_empty_batch(const Input& x);

/// Checks that `x` has the layout and number of rows of `model`.
void check_same_layout(const Input& x, const char* name, const Input& model,
                       const char* model_name);

/// Unless `x` is a Batch, checks that it is well formed and its elements have `shape`.
void check_shape(const Input& x, const char* name, const Dims& shape);

/// As check_same_layout() and check_shape(). A Batch's tensors must have the shapes of the model's.
void check_like(const Input& x, const char* name, const Input& model, const char* model_name,
                const Dims& shape);

/// As check_like(), but a Ragged's buffer or a Padded's capacity may have any size, as `x` is read
/// by its own offsets or lengths. On the host, its rows must be as long as the model's.
void check_paired(const Input& x, const char* name, const Input& model, const char* model_name,
                  Dims shape, Device device);

/// Only a dense operand may have another axis than -1.
void check_axis_is_dense(const Input& x, std::optional<std::int64_t> axis);

/// For axes that a caller named. Beside a dense operand they may only be -1, and only where that
/// can mean nothing but the rows' own axis.
void check_named_axes(const Input& x, const Dims& axes);

void check_dtype(const Input& x, const char* name, DType expected);

/// Checks that the dtype is int32 or int64, and can hold an index among `places`.
void check_index_dtype(DType dtype, Label label, std::int64_t places);

struct NamedInput {
  const Input& operand;
  const char* name;
  bool may_coincide = false;  ///< Whether the output may be this input, to work in place.
};

/// Checks that the elements of `out` are on `device`, and overlap neither each other nor `inputs`.
void check_output(const Input& out, const char* name, Device device,
                  std::initializer_list<NamedInput> inputs);

}  // namespace serried
