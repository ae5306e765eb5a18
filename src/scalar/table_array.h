// How one record of a table refers to others, on the host and on a GPU alike.
#pragma once

#include "scalar/scalar.h"

namespace serried {

/// An array in the table, which may lie anywhere.
template <class T>
struct TableArray {
  int64_t offset;

  [[nodiscard]] const T* in(const void* table) const {
    return reinterpret_cast<const T*>(static_cast<const char*>(table) + offset);
  }
};

}  // namespace serried
