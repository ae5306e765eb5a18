// Divides one allocation into arrays.
#pragma once

#include <cstddef>
#include <vector>

namespace serried {

/// Gives the offset at which the next array may start, once `used` bytes are taken.
constexpr std::size_t next_array(std::size_t used) {
  constexpr std::size_t kAlignment = 16;
  return (used + kAlignment - 1) / kAlignment * kAlignment;
}

/// Hands out consecutive aligned arrays. With a null base, it only measures.
class Carver {
 public:
  static constexpr std::size_t kGuardBytes = 256;

  /// With `guards`, kGuardBytes stay free on both sides of each array, and their offsets go there.
  explicit Carver(void* base, std::vector<std::size_t>* guards = nullptr)
      : base_(static_cast<std::byte*>(base)), guards_(guards) {}

  template <class T>
  T* take(std::size_t count) {
    used_ = next_array(used_);
    add_guard();
    const std::size_t at = used_;
    used_ += count * sizeof(T);
    add_guard();
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + at);
  }

  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  void add_guard() {
    if (guards_ == nullptr) return;
    guards_->push_back(used_);
    used_ += kGuardBytes;
  }

  std::byte* base_;
  std::vector<std::size_t>* guards_;
  std::size_t used_ = 0;
};

}  // namespace serried
