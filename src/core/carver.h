// Divides one allocation into arrays.
#pragma once

#include <cstddef>

namespace serried {

/// Where an array may start once `used` bytes are taken.
constexpr std::size_t next_array(std::size_t used) {
  constexpr std::size_t kAlignment = 16;
  return (used + kAlignment - 1) / kAlignment * kAlignment;
}

/// Hands out consecutive aligned arrays. With a null base, it only measures.
class Carver {
 public:
  explicit Carver(void* base) : base_(static_cast<std::byte*>(base)) {}

  template <class T>
  T* take(std::size_t count) {
    const std::size_t at = next_array(used_);
    used_ = at + count * sizeof(T);
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + at);
  }

  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  std::byte* base_;
  std::size_t used_ = 0;
};

}  // namespace serried
