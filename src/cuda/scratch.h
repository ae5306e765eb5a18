// A call's temporary device memory.
#pragma once

#include <cstddef>

#include "core/carver.h"
#include "cuda/gpu.h"

namespace serried::cuda {

class Scratch {
 public:
  /// Runs `carve(Carver&)` twice, to size the memory and then to divide it, so the two cannot
  /// differ.
  template <class Carve>
  Scratch(const Stream& stream, Carve carve) : stream_(stream) {
    Carver sizing(nullptr);
    carve(sizing);
    allocate(sizing.used());
    if (memory_ == nullptr) return;
    Carver dividing(memory_);
    carve(dividing);
  }
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

 private:
  void allocate(std::size_t bytes);

  const Stream& stream_;
  void* memory_ = nullptr;
};

/// The size of this thread's last Scratch.
std::size_t last_scratch_bytes();

}  // namespace serried::cuda
