// A call's temporary device memory.
#pragma once

#include <cstddef>
#include <memory>

#include "base/carver.h"
#include "runtime/cuda/gpu.h"

namespace serried::cuda {

class Scratch {
 public:
  /// Runs `carve(Carver&)` twice, to size the memory and then to divide it, so the two cannot
  /// differ.
  template <class Carve>
  Scratch(const Stream& stream, Carve carve) : stream_(stream) {
    Carver sizing(nullptr, is_guarded() ? &guards_ : nullptr);
    carve(sizing);
    allocate(sizing.used());
    if (memory_ == nullptr) return;
    std::vector<std::size_t> same_guards;
    Carver dividing(memory_, guards_.empty() ? nullptr : &same_guards);
    carve(dividing);
  }
  /// Throws only if a guard has changed, or if CUDA has failed.
  ~Scratch() noexcept(false);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

 private:
  [[nodiscard]] bool is_guarded() const;
  void allocate(std::size_t bytes);
  [[nodiscard]] bool are_guards_whole() const;

  const Stream& stream_;
  void* memory_ = nullptr;
  std::shared_ptr<void> block_;  ///< Holds the memory on a GPU without pools.
  std::vector<std::size_t> guards_;
};

/// For tests. From now on scratch is poisoned and has guard bytes around each array, and a call
/// outside a capture waits, and throws RuntimeError if one has changed.
void guard_scratch(bool on);

/// The size of this thread's last Scratch.
std::size_t last_scratch_bytes();

}  // namespace serried::cuda
