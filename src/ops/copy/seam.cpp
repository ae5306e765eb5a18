#include "ops/copy/seam.h"

namespace serried {
namespace {

Dims without(const Dims& dims, std::int64_t axis) {
  Dims rest;
  for (int i = 0; i < dims.size(); ++i) {
    if (i != axis) rest.push_back(dims[i]);
  }
  return rest;
}

}  // namespace

Memo::Key Seam::key(const Tensor& whole) const {
  Memo::Key key{static_cast<std::int64_t>(kind), axis, static_cast<std::int64_t>(whole.dtype),
                whole.rank()};
  key.insert(key.end(), whole.shape.begin(), whole.shape.end());
  key.insert(key.end(), whole.strides.begin(), whole.strides.end());
  return key;
}

Slicer::Slicer(const Tensor& whole, Seam seam)
    : seam_(seam), view_(whole), stride_(whole.strides[static_cast<int>(seam.axis)]) {
  if (seam.kind != Seam::Kind::stacked) return;
  view_.shape = without(whole.shape, seam.axis);
  view_.strides = without(whole.strides, seam.axis);
}

const Tensor& Slicer::next(std::int64_t places) {
  // An empty whole may have no memory to point into.
  if (view_.data != nullptr)
    view_.data = static_cast<char*>(view_.data) + taken_ * stride_ * info(view_.dtype).bytes;
  taken_ = places;
  if (seam_.kind == Seam::Kind::along) view_.shape[static_cast<int>(seam_.axis)] = places;
  return view_;
}

const Tensor& Slicer::next(const Dims& shape) {
  if (seam_.kind == Seam::Kind::stacked) return next(1);
  if (seam_.kind == Seam::Kind::along) return next(shape[static_cast<int>(seam_.axis)]);
  view_.shape = view_.strides = shape;
  std::int64_t size = 1;
  for (int axis = shape.size() - 1; axis >= 0; size *= shape[axis--])
    view_.strides[axis] = size * stride_;
  return next(size);
}

}  // namespace serried
