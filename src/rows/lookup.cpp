#include "rows/lookup.h"

#include "base/checks.h"
#include "base/dims.h"
#include "rows/layouts.h"

namespace serried {

void check_structure(const Links& links) {
  check_index_vector(links.ids.values, "ids");
  check_structure(links.ids);
  check_not_negative(links.size, "size");
}

void check_factor(DType factor, Label label, DType table, Label table_label) {
  if (!is_floating(table) || !is_arithmetic(table)) {
    fail<TypeError>(table_label, " has dtype ", table, ", but must hold floats of 16 bits or more ",
                    "to be multiplied by ", label, "; cast it first");
  }
  if (factor != table && factor != real_dtype(table))
    fail<TypeError>(label, " has dtype ", factor, ", but ", table_label, " has ", table);
}

Entries entries_of(const Tensor& x, int first_feature, bool splits_last) {
  const int end = splits_last && x.rank() > first_feature ? x.rank() - 1 : x.rank();
  return {x.data, x.dtype, x.strides[first_feature - 1],
          make_walk(x, axis_range(first_feature, end)), end < x.rank() ? x.strides[end] : 0};
}

CheckedLookup::CheckedLookup(const Lookup& x, const std::optional<SlopeOperands>& slopes)
    : x_(x), slopes_(slopes), stand_in_(Ragged{x.table, x.links.ids.offsets}) {
  check_view(x.table, "table");
  check_structure(x.links);
  if (x.table.rank() == 0) fail<ValueError>("table has shape (), but needs an axis of entries");
  if (x.table.shape[0] != x.links.size) {
    fail<ValueError>("table has ", x.table.shape[0], " entries, but the links are for a size of ",
                     x.links.size);
  }
  if (x.weights) check_weights(*x.weights);
  if (slopes) check_slopes(*slopes);
}

Rows CheckedLookup::rows() const { return rows_of(x_.links.ids); }

Dims CheckedLookup::features() const { return Dims(std::span(x_.table.shape).subspan(1)); }

void CheckedLookup::check_weights(const Tensor& weights) const {
  check_view(weights, "weights");
  check_factor(weights.dtype, "weights", x_.table.dtype, "table");
  const Dims whole = followed_by({rows().values}, features());
  if (weights.rank() == 0 || weights.rank() > whole.size() ||
      weights.shape != Dims(std::span(whole).first(weights.rank()))) {
    fail<ValueError>("weights has shape ", weights.shape, ", but must have the leading axes of ",
                     whole, ", which are the links and the table's features");
  }
}

void CheckedLookup::check_slopes(const SlopeOperands& slopes) const {
  const auto check = [&](const Tensor& operand, const char* name, int64_t count) {
    check_view(operand, name);
    if (operand.dtype != real_dtype(x_.table.dtype) || !operand.is_contiguous() ||
        operand.shape != followed_by({count}, features()))
      fail<ValueError>(name, " does not suit the formula of a slope");
  };
  check(x_.table, "table", x_.links.size);
  check(slopes.near, "near", rows().count);
  if (slopes.shares.has_value() != has_shares(slopes.formula))
    fail<ValueError>("shares does not suit the formula of a slope");
  if (slopes.shares) {
    check(*slopes.shares, "shares",
          slopes.formula == Formula::table_slope ? x_.links.size : rows().count);
  }
}

Linking CheckedLookup::linking(bool splits_last) const {
  Linking linking{index_array(x_.links.ids.values), x_.links.size, {}, 1, {}, {}, nullptr, nullptr};
  Tensor spread = x_.weights.value_or(Tensor{nullptr, x_.table.dtype, {}, {rows().values}, {0}});
  for (int axis = spread.rank(); axis < x_.table.rank(); ++axis) {
    spread.shape.push_back(x_.table.shape[axis]);
    spread.strides.push_back(0);
    linking.features_per_weight *= x_.table.shape[axis];
  }
  linking.weights = entries_of(spread, 1, splits_last);
  if (!slopes_) return linking;
  linking.formula = slopes_->formula;
  linking.slope = slopes_->slope;
  linking.near = slopes_->near.data;
  linking.shares = slopes_->shares ? slopes_->shares->data : nullptr;
  return linking;
}

template <class Visit>
void CheckedLookup::for_each_tensor(Visit visit) const {
  visit(x_.table, "table");
  visit(x_.links.ids.values, "links");
  visit(x_.links.ids.offsets, "offsets");
  if (x_.weights) visit(*x_.weights, "weights");
  if (slopes_) visit(slopes_->near, "near");
  if (slopes_ && slopes_->shares) visit(*slopes_->shares, "shares");
}

void CheckedLookup::check_device(Device device) const {
  for_each_tensor([&](const Tensor& part, const char* name) {
    serried::check_device(part.device, name, device);
  });
}

void CheckedLookup::check_apart_from(const Tensor& out, Label label) const {
  for_each_tensor(
      [&](const Tensor& part, const char* name) { check_disjoint(out, label, part, name); });
}

}  // namespace serried
