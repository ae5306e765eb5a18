#include "runtime/cuda/transfer.h"

#include <cstring>

#include "runtime/cuda/lifetime.h"

namespace serried::cuda {

bool is_capturing(const Context& context) { return Stream(context).capturing_graph() != nullptr; }

void upload(const Context& context, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  const Stream stream(context);
  const std::shared_ptr<void> staging = pinned_block(bytes);
  std::memcpy(staging.get(), from, bytes);
  check(driver().cuMemcpyHtoDAsync(address(to), staging.get(), bytes, stream.handle()),
        "uploading");
  keep_until_done(stream, staging);
}

void download(const Context& context, void* to, const void* from, std::size_t bytes) {
  const Stream stream(context);
  check(driver().cuMemcpyDtoHAsync(to, address(from), bytes, stream.handle()), "downloading");
  wait_for_stream(context);
}

void wait_for_stream(const Context& context) {
  check(driver().cuStreamSynchronize(Stream(context).handle()), "waiting for the GPU");
}

}  // namespace serried::cuda
