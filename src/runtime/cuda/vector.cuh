// Elements that are loaded or stored together.
#pragma once

namespace serried::cuda {

template <class Element, int kCount>
struct alignas(sizeof(Element) * kCount) Vector {
  Element at[kCount];
};

}  // namespace serried::cuda
