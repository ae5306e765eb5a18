#include "base/checks.h"

#include "base/overlap.h"
#include "scalar/convert.h"

namespace serried {

void check_view(const Tensor& tensor, Label label) {
  if (tensor.strides.size() != tensor.rank() ||
      std::ranges::any_of(tensor.shape, [](std::int64_t dim) { return dim < 0; })) {
    fail<ValueError>(label, " has shape ", tensor.shape, " and strides ", tensor.strides,
                     ", which describe no tensor");
  }
  if (tensor.size() == 0) return;
  if (tensor.data == nullptr)
    fail<ValueError>(label, " has shape ", tensor.shape, " but no memory");
  if (!is_aligned(tensor)) {
    fail<ValueError>(label, " is not aligned to the ", alignment_of(tensor.dtype), " bytes that ",
                     tensor.dtype, " needs; pass a copy");
  }
}

void check_device(Device actual, Label label, Device expected) {
  if (actual != expected) {
    fail<ValueError>(label, " is on ", actual, ", but the call runs on ", expected);
  }
}

int checked_axis(std::int64_t axis, Label label, int rank, Label owner) {
  if (axis < -rank || axis >= rank) {
    fail<ValueError>(label, " is ", axis, ", but ", owner, " has ", rank,
                     rank == 1 ? " axis" : " axes");
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int checked_row_axis(std::int64_t axis, Label label, int rank, Label owner) {
  return rank == 0 && (axis == 0 || axis == -1) ? 0 : checked_axis(axis, label, rank, owner);
}

void check_not_negative(std::int64_t number, Label label) {
  if (number < 0) fail<ValueError>(label, " is ", number, ", but must not be negative");
}

void check_holds_indices(DType dtype, Label label) {
  if (!is_index_dtype(dtype)) {
    fail<TypeError>(label, " has dtype ", dtype, ", but must be int32 or int64",
                    or_any_integer(dtype));
  }
}

void check_index_vector(const Tensor& tensor, Label label) {
  check_holds_indices(tensor.dtype, label);
  if (tensor.rank() != 1) {
    fail<ValueError>(label, " has shape ", tensor.shape, ", but must have one axis");
  }
  check_view(tensor, label);
}

void check_output(const Tensor& out, Label label, const TensorSpec& spec, Device device) {
  check_device(out.device, label, device);
  if (out.dtype != spec.dtype) {
    fail<TypeError>(label, " has dtype ", out.dtype, ", but the result has ", spec.dtype);
  }
  if (out.shape != spec.shape) {
    fail<ValueError>(label, " has shape ", out.shape, ", but the result has ", spec.shape);
  }
  check_view(out, label);
  check_writable(out, label);
}

void check_result_size(std::int64_t so_far, std::int64_t more) {
  constexpr std::int64_t kMostElements = std::int64_t{1} << 56;
  if (more > kMostElements - so_far) fail<MemoryError>("the result would have over 2^56 elements");
}

void check_writable(const Tensor& out, Label label) {
  if (overlaps_itself(out)) {
    fail<ValueError>(label, " has strides ", out.strides, ", so its elements share memory");
  }
}

void check_same_dtype(DType dtype, Label label, DType first) {
  if (dtype != first) {
    fail<TypeError>(label, " has dtype ", dtype, ", but ", Label(label.name, 0), " has ", first,
                    "; choose the result's with dtype=");
  }
}

void check_conversion(DType from, Label from_label, DType to, bool scaled) {
  if ((from != to || scaled) && (is_complex(from) || is_complex(to))) {
    fail<TypeError>(from_label, " has dtype ", from, ", which cannot be ",
                    from == to ? "scaled" : message("converted to ", to),
                    ": complex numbers are only copied");
  }
}

void check_disjoint(const Tensor& out, Label out_label, const Tensor& other, Label other_label) {
  if (overlap(out, other)) fail<ValueError>(out_label, " overlaps ", other_label);
}

bool holds_exactly(DType dtype, const Scalar& scalar) {
  const auto holds = []<class Number, class Element>(Number number, Element) {
    // Converting back shows rounding and saturation, except at the float just past a 64-bit limit.
    const bool at_limit = kIsFloat<Number> && number >= (kSame<Element, int64_t> ? 0x1p63 : 0x1p64);
    return !at_limit && convert<Number>(convert<Element>(number)) == number;
  };
  return std::visit(
      [&](auto number) {
        return visit_arithmetic(dtype, [&](auto element) { return holds(number, element); });
      },
      scalar);
}

std::uint64_t scalar_bits(const Scalar& scalar, DType dtype, Label label) {
  if (is_complex(dtype)) dtype = dtype == DType::complex64 ? DType::float32 : DType::float64;
  return std::visit(
      [&](auto number) -> std::uint64_t {
        if (dtype == DType::float8_e4m3fn) return convert<Float8E4M3>(number).bits;
        if (dtype == DType::float8_e5m2) return convert<Float8E5M2>(number).bits;
        if (!is_floating(dtype) && !holds_exactly(dtype, scalar)) {
          fail<ValueError>(label, " is ", number, ", which ", dtype, " cannot hold");
        }
        return convert_to_bits(number, dtype);
      },
      scalar);
}

}  // namespace serried
