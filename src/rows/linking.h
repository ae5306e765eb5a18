// Rows through an index, as the loaders see them: where a link's operands lie, and its value.
#pragma once

#include "rows/rows.h"
#include "scalar/fields.h"

namespace serried {

/// A tensor as entries along its first axis.
struct Entries {
  const void* data;
  DType dtype;
  int64_t stride;
  Walk features;        ///< In a dot product, all but the last axis,
  int64_t last_stride;  ///< which has this stride.

  [[nodiscard]] int64_t offset(int64_t entry, int64_t feature) const {
    return entry * stride + features.offset(feature);
  }
};

/// How a reducer's gradient reaches an element `x`, from the `anchor` and `share` of its row.
struct Slope {
  enum class Kind : unsigned char {
    flat,     ///< Each element gets the share.
    extreme,  ///< Those that equal the anchor get it.
    spread,   ///< It is multiplied by the distance from the anchor.
  };

  Kind kind;
  bool skips_nan;

  template <class Real>
  Real operator()(Real x, Real anchor, Real share) const {
    const bool is_missing = is_nan(x);
    const bool is_anchored = (kind != Kind::extreme) | (x == anchor);
    const bool counts = (is_missing & !skips_nan) | (!is_missing & is_anchored);
    return select(counts, select(kind == Kind::spread, share * (x - anchor), share), Real{0});
  }
};

/// What a link gives. It has a *far* operand, which its id names, and a *near* one, its row's.
enum class Formula : unsigned char {
  entry,         ///< The table's entry, far.
  product,       ///< That, times near.
  ties,          ///< 1 if the entry gets a share. Near is the anchor.
  weight_slope,  ///< The weight's gradient. Near is the anchor, and the shares are near too.
  table_slope,   ///< Over transposed links: near is the entry, and the anchor and share are far.
};

constexpr bool has_shares(Formula formula) { return formula >= Formula::weight_slope; }

template <Formula kFormula, class Real>
Real link_value(Slope slope, Real weight, Real far, Real near, Real share) {
  if constexpr (kFormula == Formula::entry) return weight * far;
  if constexpr (kFormula == Formula::product) return weight * far * near;
  if constexpr (kFormula == Formula::ties) return slope(weight * far, near, Real{1});
  if constexpr (kFormula == Formula::weight_slope) return far * slope(weight * far, near, share);
  if constexpr (kFormula == Formula::table_slope) return weight * slope(weight * near, far, share);
}

struct Linking {
  IndexArray ids;  ///< Without data, each place names itself.
  int64_t size;
  Entries weights;  ///< By place, and broadcast over the features. They may have no data.
  int64_t features_per_weight;
  Formula formula;
  Slope slope;
  // Unless the formula is a product, these have the dtype and strides of the far operand.
  const void* near;
  const void* shares;

  [[nodiscard]] bool has_weights() const { return weights.data != nullptr; }

  /// Gives -1 for any id outside the table.
  [[nodiscard]] int64_t id(int64_t place) const {
    const int64_t id = ids[place];
    return static_cast<uint64_t>(id) < static_cast<uint64_t>(size) ? id : -1;
  }
};

}  // namespace serried
