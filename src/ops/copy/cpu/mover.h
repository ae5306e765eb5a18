// Copies and casts matrices of elements on one thread.
#pragma once

#include "ops/copy/rules.h"
#include "rows/cpu/convert_loops.h"

namespace serried::cpu {

/// Elements on both sides of a copy.
struct Matrix {
  Ends start;
  int64_t rows;
  Ends row_step;
  int64_t columns;
  Ends column_step;
};

class Mover {
 public:
  /// With `streams`, call finish_streaming() after the last move.
  Mover(DType from, DType to, const CopyCall& call, bool streams);

  [[nodiscard]] Ends element_bytes() const { return bytes_; }

  /// `member` picks the scale.
  void move(const Matrix& matrix, int64_t member) const;

  /// Casts a tile of `rows`, whose elements are adjacent from `first` on. Each row picks a scale.
  void scale_rows(const Rows& rows, const Tile& tile, Ends first) const;

  /// Ignores the source's side of `matrix`.
  void fill(Matrix matrix) const;

 private:
  void cast(const Matrix& matrix, double factor) const;

  const CopyCall& call_;
  Ends bytes_;
  DType work_;
  bool converts_;
  bool widens_;  ///< The source is not of the working type.
  GatherLoop gather_ = nullptr;
  CastLoop cast_ = nullptr;
  StreamLoop stream_;  ///< Null if there is none.
};

}  // namespace serried::cpu
