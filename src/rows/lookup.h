// Checks a Lookup, and describes it for the loaders.
#pragma once

#include <optional>

#include "base/message.h"
#include "rows/linking.h"
#include "serried/links.h"

namespace serried {

void check_structure(const Links& links);

/// The dtype of RealFor.
constexpr DType real_dtype(DType table) { return table == DType::float64 ? table : DType::float32; }

/// Checks that an operand beside the `table` has its dtype, or that in which it is multiplied.
void check_factor(DType factor, Label label, DType table, Label table_label);

/// The axes of `x` from `first_feature` on are features. With `splits_last`, the last stands apart.
Entries entries_of(const Tensor& x, int first_feature, bool splits_last);

/// What a gradient's formula needs beside a Lookup. All are contiguous, and of the table's dtype.
struct SlopeOperands {
  Formula formula;
  Slope slope;
  Tensor near;
  std::optional<Tensor> shares;
};

class CheckedLookup {
 public:
  explicit CheckedLookup(const Lookup& x, const std::optional<SlopeOperands>& slopes = {});

  [[nodiscard]] const Lookup& given() const { return x_; }
  [[nodiscard]] Rows rows() const;
  [[nodiscard]] Dims features() const;

  /// The table with the links' offsets, which has the strides and features of the rows.
  [[nodiscard]] const Input& stand_in() const { return stand_in_; }

  /// `splits_last` is as for entries_of().
  [[nodiscard]] Linking linking(bool splits_last) const;

  void check_device(Device device) const;
  void check_apart_from(const Tensor& out, Label label) const;

 private:
  void check_weights(const Tensor& weights) const;
  void check_slopes(const SlopeOperands& slopes) const;
  template <class Visit>
  void for_each_tensor(Visit visit) const;

  Lookup x_;
  std::optional<SlopeOperands> slopes_;
  Input stand_in_;
};

}  // namespace serried
