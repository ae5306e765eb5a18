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

/// Of that tensor, or () for a Batch.
Dims shape_of(const Input& x);

/// The offsets or lengths, or null.
const Tensor* indices_of(const Input& x);

/// The offsets or lengths of `model` count for `x`, which has its layout.
void share_rows(const Input& model, Input& x);

/// "a Ragged", and so on.
const char* layout_name(std::size_t input_index);

/// It has no dtype, and so suits any.
bool is_empty_batch(const Input& x);

/// `x` has the layout and number of rows of `model`.
void check_same_layout(const Input& x, const char* name, const Input& model,
                       const char* model_name);

/// Unless `x` is a Batch, it is well formed and its elements have `shape`.
void check_shape(const Input& x, const char* name, const Dims& shape);

/// Both of those. The tensors of a Batch have the shapes of the model's.
void check_like(const Input& x, const char* name, const Input& model, const char* model_name,
                const Dims& shape);

/// As check_like(), but a Ragged's buffer or a Padded's capacity may have any size, as `x` is read
/// by its own offsets or lengths. On the host, its rows must be as long as the model's.
void check_paired(const Input& x, const char* name, const Input& model, const char* model_name,
                  Dims shape, Device device);

/// Only a dense operand may have another axis than -1.
void check_axis_is_dense(const Input& x, std::optional<std::int64_t> axis);

void check_dtype(const Input& x, const char* name, DType expected);

/// int32 or int64, and able to count `places`.
void check_index_dtype(DType dtype, Label label, std::int64_t places);

struct NamedInput {
  const Input& operand;
  const char* name;
  bool may_coincide = false;  ///< With the output, which then works in place.
};

/// The elements of `out` are on `device`, and overlap neither each other nor any part of `inputs`.
void check_output(const Input& out, const char* name, Device device,
                  std::initializer_list<NamedInput> inputs);

}  // namespace serried
