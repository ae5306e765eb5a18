#include "rows/packed_layout.h"

#include "base/checks.h"

namespace serried {

PackedLayout::PackedLayout(DType dtype, int64_t count, const std::function<Dims(int64_t)>& shape_of)
    : dtype_(dtype), table_("out", count) {
  const int64_t bytes = info(dtype).bytes;
  const int64_t aligned = kAlignment / bytes;
  for (int64_t i = 0; i < count; ++i) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* data = reinterpret_cast<const void*>(kOrigin + elements_ * bytes);
    const Tensor tensor = Tensor::contiguous(data, dtype, shape_of(i));
    check_result_size(elements_, tensor.size());
    table_.add(tensor);
    elements_ += ceil_div(tensor.size(), aligned) * aligned;
  }
  table_.seal();
}

int64_t PackedLayout::start(int64_t i) const {
  return (reinterpret_cast<int64_t>(table_.member(i).data) - kOrigin) / info(dtype_).bytes;
}

Batch PackedLayout::in(const Tensor& buffer) const {
  auto placed = std::make_shared<BatchTable>("tensors", table_.size());
  for (int64_t i = 0; i < table_.size(); ++i) {
    Tensor tensor = table_.member(i);
    tensor.data = static_cast<char*>(buffer.data) + start(i) * info(dtype_).bytes;
    tensor.device = buffer.device;
    placed->add(tensor);
  }
  placed->seal();
  return Batch(std::move(placed));
}

}  // namespace serried
