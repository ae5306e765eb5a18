#include "serried/tensor.h"

#include "base/message.h"

namespace serried {

void Dims::refuse_rank() { fail<ValueError>("a tensor may have at most ", kMaxRank, " axes"); }

Tensor Tensor::contiguous(const void* data, DType dtype, const Dims& shape, Device device) {
  Tensor tensor{const_cast<void*>(data), dtype, device, shape, shape};
  std::int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    tensor.strides[axis] = stride;
    stride *= shape[axis];
  }
  return tensor;
}

std::int64_t Tensor::size() const {
  std::int64_t size = 1;
  for (const std::int64_t dim : shape) size *= dim;
  return size;
}

bool Tensor::is_contiguous() const {
  std::int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != stride) return size() == 0;
    stride *= shape[axis];
  }
  return true;
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << info(dtype).name; }

std::ostream& operator<<(std::ostream& stream, Device device) {
  return device.is_cuda() ? stream << "cuda:" << device.index : stream << "cpu";
}

std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  stream << '(';
  for (int axis = 0; axis < dims.size(); ++axis) stream << (axis > 0 ? ", " : "") << dims[axis];
  return stream << (dims.size() == 1 ? ",)" : ")");
}

}  // namespace serried
