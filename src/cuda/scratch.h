// A call's temporary device memory.
#pragma once

#include <cstddef>

#include "cuda/gpu.h"

namespace serried::cuda {

/// Hands out consecutive aligned arrays.
class Carver {
 public:
  explicit Carver(void* base) : base_(static_cast<std::byte*>(base)) {}

  template <class T>
  T* take(std::size_t count) {
    constexpr std::size_t kAlignment = 16;
    const std::size_t at = (used_ + kAlignment - 1) / kAlignment * kAlignment;
    used_ = at + count * sizeof(T);
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + at);
  }

  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  std::byte* base_;
  std::size_t used_ = 0;
};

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
