// What a loader reads at a time. A loader hands out readers: `reader(i)` is place i of one piece of
// one row, for the kFeatures features that the thread holds.
#pragma once

namespace serried::cuda {

template <class Element, int kCount>
struct alignas(sizeof(Element) * kCount) Vector {
  Element at[kCount];
};

}  // namespace serried::cuda
