// The argument checks that operators share.
#pragma once

#include "base/message.h"
#include "serried/tensor.h"

namespace serried {

constexpr int alignment_of(DType dtype) {
  return std::min(info(dtype).bytes, dtype == DType::complex64 ? 4 : 8);
}

inline bool is_aligned(const Tensor& tensor) {
  return (reinterpret_cast<std::uintptr_t>(tensor.data) & (alignment_of(tensor.dtype) - 1)) == 0;
}

/// Checks that the view is well formed, and that its memory is aligned for its dtype.
void check_view(const Tensor& tensor, Label label);

void check_device(Device actual, Label label, Device expected);

/// Gives `axis` counted from the front, among the `rank` axes of `owner`.
int checked_axis(std::int64_t axis, Label label, int rank, Label owner);

/// Likewise for an axis that rows run along. As in PyTorch, a 0-d tensor is one row, along 0 or -1.
int checked_row_axis(std::int64_t axis, Label label, int rank, Label owner);

void check_not_negative(std::int64_t number, Label label);

constexpr bool is_integer(DType dtype) { return dtype >= DType::int8 && dtype <= DType::uint64; }

constexpr bool is_index_dtype(DType dtype) {
  return dtype == DType::int32 || dtype == DType::int64;
}

/// Ends a message about indices of a wrong dtype. The bindings convert any integers that are read.
constexpr const char* or_any_integer(DType dtype) {
  return is_integer(dtype) ? "" : ", or from Python any integer dtype";
}

/// Checks that the dtype is int32 or int64.
void check_holds_indices(DType dtype, Label label);

/// Checks that the tensor has one axis, and holds int32 or int64.
void check_index_vector(const Tensor& tensor, Label label);

/// Checks that `out` matches `spec`, is on `device`, and gives each element its own memory.
void check_output(const Tensor& out, Label label, const TensorSpec& spec, Device device);

/// Checks that a result of `so_far` elements can take `more`: broadcast inputs may add up past
/// 2^63.
void check_result_size(std::int64_t so_far, std::int64_t more);

/// Checks that each element has its own memory.
void check_writable(const Tensor& out, Label label);

/// Checks that the input at `label` has the dtype of the first, as it must if none was chosen.
void check_same_dtype(DType dtype, Label label, DType first);

/// Refuses to convert or scale complex numbers, which are only copied.
void check_conversion(DType from, Label from_label, DType to, bool scaled = false);

void check_disjoint(const Tensor& out, Label out_label, const Tensor& other, Label other_label);

bool holds_exactly(DType dtype, const Scalar& scalar);

/// Gives a caller's number as the bits of an element, or of a complex one's real half. Floats are
/// rounded; a number that an integer or bool cannot hold is refused.
std::uint64_t scalar_bits(const Scalar& scalar, DType dtype, Label label);

}  // namespace serried
