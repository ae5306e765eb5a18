// Memory that a thread keeps between calls. Its users bound it by their tile and panel sizes.
#pragma once

#include <cstddef>
#include <vector>

namespace serried::cpu {

class Buffer {
 public:
  std::byte* reserve(std::size_t bytes) {
    if (bytes_.size() < bytes) bytes_.resize(bytes);
    return bytes_.data();
  }

 private:
  std::vector<std::byte> bytes_;
};

}  // namespace serried::cpu
