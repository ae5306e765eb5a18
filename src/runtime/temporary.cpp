#include "runtime/temporary.h"

#include <memory>

#include "runtime/cuda/scratch.h"

namespace serried {

void with_temporary(const TensorSpec& spec, const Context& context,
                    const std::function<void(const Tensor&)>& use) {
  Tensor tensor = Tensor::contiguous(nullptr, spec.dtype, spec.shape, context.device);
  const std::size_t bytes = tensor.size() * info(spec.dtype).bytes;
  if (!context.device.is_cuda()) {
    const auto memory = std::make_unique_for_overwrite<std::byte[]>(bytes);
    tensor.data = memory.get();
    return use(tensor);
  }
  const cuda::Stream stream(context);
  const cuda::Scratch scratch(stream,
                              [&](Carver& carver) { tensor.data = carver.take<std::byte>(bytes); });
  use(tensor);
}

}  // namespace serried
