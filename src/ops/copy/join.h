// Concat and stack, as the bindings need them. Errors from here do not name an operator yet.
#pragma once

#include "base/memo.h"
#include "rows/batch_table.h"
#include "serried/join.h"
#include "serried/tensor.h"

namespace serried {

/// How the parts of a join or a split lie in the whole.
struct Seam {
  enum class Kind : unsigned char {
    along,      ///< The parts have the axis, and follow each other along it.
    stacked,    ///< They lack it, and take one place on it each.
    flattened,  ///< They have any shape, and follow each other in a vector.
  };

  Kind kind;
  std::int64_t axis = 0;  ///< The whole's axis. Once checked, it counts from the front.

  /// What a plan for this seam and this whole depends on, apart from the parts.
  [[nodiscard]] Memo::Key key(const Tensor& whole) const;
};

/// Hands out views of the whole, one for each part in turn.
class Slicer {
 public:
  /// The seam's axis was checked.
  Slicer(const Tensor& whole, Seam seam);

  /// Gives the view for a part that takes `places` along the axis.
  const Tensor& next(std::int64_t places);

  /// Gives the view for a part of this shape.
  const Tensor& next(const Dims& shape);

 private:
  Seam seam_;
  Tensor view_;
  std::int64_t stride_;
  std::int64_t taken_ = 0;  ///< The places of the last view.
};

}  // namespace serried

namespace serried::ops {

inline Seam concat_seam(std::optional<int64_t> axis) {
  return {axis ? Seam::Kind::along : Seam::Kind::flattened, axis.value_or(0)};
}

Dims joined_shape(const BatchTable& xs, Seam seam);

/// The one dtype of the inputs, which is float64 if there are none. Errors call them `name[i]`.
DType common_dtype(const BatchTable& xs, const char* name);

void join(const BatchTable& xs, const char* name, Seam seam, const Tensor& out,
          const Context& context);

}  // namespace serried::ops
