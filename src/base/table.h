// Bytes that describe a call's tensors, built once on the host.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/carver.h"
#include "scalar/table_array.h"

namespace serried {

/// A table never changes once it is built, so its copy on a GPU stays valid.
struct Table {
  std::vector<std::byte> bytes;

  template <class T>
  TableArray<T> append(const std::vector<T>& entries) {
    const std::size_t offset = next_array(bytes.size());
    const auto added = std::as_bytes(std::span(entries));
    bytes.resize(offset);
    bytes.insert(bytes.end(), added.begin(), added.end());
    return {static_cast<int64_t>(offset)};
  }

  /// What the GPU back end keeps with the table: its copy there.
  struct Residence {
    std::mutex mutex;
    std::shared_ptr<void> memory;
    /// The source of the first upload, which is held until that is done.
    std::weak_ptr<void> staging;
  };
  mutable Residence residence;
};

inline int64_t address_of(const void* data) { return reinterpret_cast<int64_t>(data); }

/// The widest load or store, of up to 16 bytes, that suits some addresses and distances. `bits` is
/// the bitwise or of them all.
constexpr int widest_unit(int64_t bits) {
  bits |= 16;
  return static_cast<int>(bits & -bits);
}

template <class T = void>
T* pointer_to(int64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(*-no-int-to-ptr)
}

}  // namespace serried
