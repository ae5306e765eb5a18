#include "base/carver.h"
#include "base/message.h"
#include "serried/context.h"

namespace serried {

void* FixedScratch::allocate(std::size_t bytes) {
  const std::size_t start = next_array(used_);
  if (start + bytes > bytes_)
    fail<MemoryError>("the call needs ", start + bytes, " bytes of scratch, but was given ",
                      bytes_);
  used_ = start + bytes;
  return static_cast<std::byte*>(memory_) + start;
}

void FixedScratch::release(void* memory) noexcept {
  used_ = static_cast<std::byte*>(memory) - static_cast<std::byte*>(memory_);
}

}  // namespace serried
