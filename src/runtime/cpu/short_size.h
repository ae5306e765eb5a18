// Lets the compiler turn a short memcpy into one move.
#pragma once

#include <cstddef>
#include <type_traits>

namespace serried::cpu {

/// Calls `use(bytes)`, with a constant where that is the size of a number.
template <class Use>
void with_short_size(std::size_t bytes, Use use) {
  if (bytes == 2) return use(std::integral_constant<std::size_t, 2>{});
  if (bytes == 4) return use(std::integral_constant<std::size_t, 4>{});
  if (bytes == 8) return use(std::integral_constant<std::size_t, 8>{});
  use(bytes);
}

}  // namespace serried::cpu
