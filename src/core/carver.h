// Divides one allocation into arrays.
#pragma once

#include <cstddef>

namespace serried {

constexpr std::size_t kArrayAlignment = 16;

/// Hands out consecutive aligned arrays. With a null base, it only measures.
class Carver {
 public:
  explicit Carver(void* base) : base_(static_cast<std::byte*>(base)) {}

  template <class T>
  T* take(std::size_t count) {
    const std::size_t at = (used_ + kArrayAlignment - 1) / kArrayAlignment * kArrayAlignment;
    used_ = at + count * sizeof(T);
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + at);
  }

  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  std::byte* base_;
  std::size_t used_ = 0;
};

}  // namespace serried
