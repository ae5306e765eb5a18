// Split and unstack, as the bindings need them. Errors from here do not name an operator yet.
#pragma once

#include "ops/copy/join.h"
#include "rows/packed_layout.h"
#include "serried/join.h"

namespace serried::ops {

class Split {
 public:
  /// Each part costs memory on the host, however small it is.
  static constexpr int64_t kMostParts = 1 << 24;

  /// Without sections, this unstacks.
  Split(const Tensor& x, std::optional<Sections> sections, int64_t axis);

  /// Lays out the parts of a new result.
  [[nodiscard]] std::shared_ptr<const PackedLayout> layout() const;

  void run(const Destinations& out, const Context& context) const;

 private:
  Tensor x_;
  Seam seam_;
  std::vector<int64_t> sizes_;  ///< Of each part, along the axis.
};

}  // namespace serried::ops
