#include "cuda/scratch.h"

namespace serried::cuda {
namespace {

thread_local std::size_t last_bytes = 0;

}  // namespace

std::size_t last_scratch_bytes() { return last_bytes; }

void Scratch::allocate(std::size_t bytes) {
  last_bytes = bytes;
  if (bytes == 0) return;
  if (stream_.allocator() != nullptr) {
    memory_ = stream_.allocator()->allocate(bytes);
    return;
  }
  const RelaxedCapture relaxed;
  CUdeviceptr memory = 0;
  check(driver().cuMemAllocFromPoolAsync(&memory, bytes, stream_.gpu().pool, stream_.handle()),
        "allocating scratch");
  memory_ = pointer(memory);
}

Scratch::~Scratch() {
  if (memory_ == nullptr) return;
  if (stream_.allocator() != nullptr) {
    stream_.allocator()->release(memory_);
  } else {
    const RelaxedCapture relaxed;
    driver().cuMemFreeAsync(address(memory_), stream_.handle());
  }
}

}  // namespace serried::cuda
