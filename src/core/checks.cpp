#include "core/checks.h"

#include "core/overlap.h"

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
  const int alignment =
      std::min(info(tensor.dtype).bytes, tensor.dtype == DType::complex64 ? 4 : 8);
  if ((reinterpret_cast<std::uintptr_t>(tensor.data) & (alignment - 1)) != 0) {
    fail<ValueError>(label, " is not aligned to the ", alignment, " bytes that ", tensor.dtype,
                     " needs; pass a copy");
  }
}

void check_device(Device actual, Label label, Device expected) {
  if (actual != expected) {
    fail<ValueError>(label, " is on ", actual, ", but the call runs on ", expected);
  }
}

void check_index_vector(const Tensor& tensor, Label label) {
  if (tensor.dtype != DType::int32 && tensor.dtype != DType::int64) {
    fail<TypeError>(label, " has dtype ", tensor.dtype, ", but must be int32 or int64");
  }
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
  if (overlaps_itself(out)) {
    fail<ValueError>(label, " has strides ", out.strides, ", so its elements share memory");
  }
}

void check_disjoint(const Tensor& out, Label out_label, const Tensor& other, Label other_label) {
  if (overlap(out, other)) fail<ValueError>(out_label, " overlaps ", other_label);
}

}  // namespace serried
