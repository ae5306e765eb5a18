// Scratch that has a place for all of a buffer, of which a slice uses few.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>

#include "rows/cpu/spans.h"

namespace serried::cpu {

struct FreeZeroed {
  std::size_t mapped_bytes = 0;

  void operator()(void* memory) const {
    if (mapped_bytes == 0) return std::free(memory);  // NOLINT(*-no-malloc)
    munmap(memory, mapped_bytes);
  }
};

template <class T>
using Zeroed = std::unique_ptr<T[], FreeZeroed>;

/// Bad offsets lead to places that nobody wrote, and must not find the heap's old contents there.
/// For a slice of a large buffer, the system clears just the pages that are used.
template <class T>
Zeroed<T> zeroed(std::size_t count, const Rows& rows) {
  constexpr std::size_t kLeastMappedBytes = std::size_t{1} << 17;
  if (count == 0) return nullptr;
  const std::size_t bytes = count * sizeof(T);
  const bool maps = bytes >= kLeastMappedBytes && is_slice(rows);
  void* memory =
      maps ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
           : std::calloc(count, sizeof(T));  // NOLINT(*-no-malloc)
  if (memory == nullptr || memory == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<T*>(memory), FreeZeroed{maps ? bytes : 0}};
}

}  // namespace serried::cpu
