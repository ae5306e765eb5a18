// A Table's copy on the GPU, for the length of one call.
#pragma once

#include "base/table.h"
#include "rows/rows.h"
#include "runtime/cuda/gpu.h"

namespace serried::cuda {

class DeviceTable {
 public:
  /// Uploads the table unless it is known to be there. With a null table, no method does anything.
  DeviceTable(const Stream& stream, const Table* table);

  /// Null with a null table.
  [[nodiscard]] const void* data() const { return memory_.get(); }

  /// `source`, with its pointers into the table turned to the copy.
  [[nodiscard]] Source relocate(Source source) const;
  [[nodiscard]] Rows relocate(const Rows& rows) const;

  /// Call after the last launch, so that the copy outlives the kernels and any graph of them.
  void keep() const;

 private:
  const Stream& stream_;
  const Table* table_;
  std::shared_ptr<void> memory_;
};

}  // namespace serried::cuda
