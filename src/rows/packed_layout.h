// New tensors that share one allocation.
#pragma once

#include <functional>

#include "rows/batch_table.h"

namespace serried {

class PackedLayout {
 public:
  /// Each tensor starts at a multiple of this, so that it moves in whole vectors and sectors.
  static constexpr int64_t kAlignment = 64;
  /// The addresses in table() count from here, as a tensor may not lie at 0.
  static constexpr int64_t kOrigin = kAlignment;

  /// Contiguous tensors with the shapes `shape_of(0)` to `shape_of(count - 1)`.
  PackedLayout(DType dtype, int64_t count, const std::function<Dims(int64_t)>& shape_of);

  [[nodiscard]] TensorSpec buffer() const { return {dtype_, {elements_}}; }
  [[nodiscard]] const BatchTable& table() const { return table_; }

  /// Gives the element of the buffer at which tensor `i` starts.
  [[nodiscard]] int64_t start(int64_t i) const;

  /// Gives the tensors as views of an allocated buffer.
  [[nodiscard]] Batch in(const Tensor& buffer) const;

 private:
  DType dtype_;
  int64_t elements_ = 0;
  BatchTable table_;
};

/// Where a cast or a split writes: the caller's tensors, or a new buffer that needs no checks.
struct Destinations {
  const BatchTable& table;
  bool is_new = false;
  int64_t origin = 0;  ///< To be added to the table's addresses.

  explicit Destinations(const BatchTable& given) : table(given) {}
  Destinations(const PackedLayout& layout, const Tensor& buffer)
      : table(layout.table()),
        is_new(true),
        origin(reinterpret_cast<int64_t>(buffer.data) - PackedLayout::kOrigin) {}
};

}  // namespace serried
