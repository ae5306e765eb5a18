// Bytes that describe a call's tensors, built once on the host.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace serried {

/// Immutable once built.
struct Table {
  std::vector<std::byte> bytes;

  /// What the GPU back end keeps with the table: its copy there.
  struct Residence {
    std::mutex mutex;
    std::shared_ptr<void> memory;
    /// The source of the first upload, which is held until that is done.
    std::weak_ptr<void> staging;
  };
  mutable Residence residence;
};

}  // namespace serried
