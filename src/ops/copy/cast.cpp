#include "ops/copy/cast.h"

#include "base/checks.h"
#include "ops/copy/copy.h"
#include "ops/copy/planner.h"
#include "ops/copy/row_copies.h"
#include "ops/update/stochastic_cast.h"
#include "rows/batch_table.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"
#include "rows/row_set.h"

namespace serried {
namespace ops {
namespace {

/// A cast's options, checked and in the copy engine's terms.
class Conversion {
 public:
  /// A dense input has no `rows`.
  Conversion(const CastOptions& options, std::optional<int64_t> rows, const Context& context)
      : context_(context) {
    call_.rounding = options.rounding;
    if (!options.scale) return;
    call_.scaled = true;
    tensor_ = std::get_if<Tensor>(&*options.scale);
    if (tensor_ == nullptr) {
      call_.scales.number = std::get<double>(*options.scale);
    } else {
      take_scales(*tensor_, rows);
    }
  }

  [[nodiscard]] bool scaled() const { return call_.scaled; }
  [[nodiscard]] bool scales_each_row() const { return call_.scales.stride != 0; }
  /// Null if the scale is a number, or if there is none.
  [[nodiscard]] const Tensor* scale_tensor() const { return tensor_; }

  /// Checks that `out` can take the elements of `x`.
  void check_pair(const Tensor& x, Label x_label, const Tensor& out, Label out_label) const {
    check_output(out, out_label, {out.dtype, x.shape}, context_.device);
    check_conversion(x.dtype, x_label, out.dtype, scaled());
    if (!coincide(x, out)) check_disjoint(out, out_label, x, x_label);
    if (tensor_ != nullptr) check_disjoint(out, out_label, *tensor_, "scale");
  }

  void run(const CopyPlan& plan, int64_t destination_origin = 0) {
    call_.origin.to = destination_origin;
    run_copy({plan, call_, host_scales_.size() * sizeof(double)}, context_);
  }

 private:
  void take_scales(const Tensor& scale, std::optional<int64_t> rows) {
    check_view(scale, "scale");
    if (!is_arithmetic(scale.dtype))
      fail<TypeError>("scale has dtype ", scale.dtype, ", which cannot be multiplied by");
    if (scale.rank() != 0 && (!rows || scale.shape != Dims{*rows})) {
      fail<ValueError>("scale has shape ", scale.shape, ", but must be one number",
                       rows ? message(" or have shape ", Dims{*rows}, ", one for each row")
                            : " for a dense tensor");
    }
    if (scale.device.is_cuda()) check_device(scale.device, "scale", context_.device);
    call_.scales = {scale.data, scale.rank() == 0 ? 0 : scale.strides[0], 0, scale.dtype};
    if (scale.device == context_.device || scale.size() == 0) return;
    for (int64_t i = 0; i < scale.size(); ++i) host_scales_.push_back(call_.scales.at(i));
    call_.scales = {host_scales_.data(), scale.rank(), 0, DType::float64};
  }

  const Context& context_;
  CopyCall call_{};
  const Tensor* tensor_ = nullptr;
  std::vector<double> host_scales_;
};

void cast_layouts(const Tensor& x, const Tensor& out, const CastOptions& options,
                  const Context& context) {
  check_view(x, "x");
  Conversion conversion(options, std::nullopt, context);
  conversion.check_pair(x, "x", out, "out");
  CopyPlanner planner(copy_tuning(context.device), {}, 1);
  planner.add(x, out);
  conversion.run(*planner.finish());
}

template <class Layout>
  requires kSame<Layout, Ragged> || kSame<Layout, Padded>
void cast_layouts(const Layout& x, const Layout& out, const CastOptions& options,
                  const Context& context) {
  constexpr bool kPacked = kSame<Layout, Ragged>;
  const auto& [values, indices] = x;
  StoredRows from(x);
  StoredRows to(out);
  Conversion conversion(options, from.rows.count, context);
  conversion.check_pair(values, kPacked ? "values" : "data", to.tensor,
                        kPacked ? "out.buffer" : "out.data");
  check_disjoint(to.tensor, "out", indices, kPacked ? "offsets" : "lengths");
  if (kPacked && !conversion.scales_each_row()) from.rows = as_one_row(from.rows);
  to.rows = from.rows;
  conversion.run(*plan_repacking(from, to, options.fill_outside, copy_tuning(context.device)));
}

void cast_layouts(const Batch& x, const Batch& out, const CastOptions& options,
                  const Context& context) {
  cast(x.table(), Destinations(out.table()), options, context);
}

std::optional<int64_t> rows_to_scale(const Input& x) {
  if (const auto* batch = std::get_if<Batch>(&x)) return batch->table().size();
  if (std::holds_alternative<Tensor>(x)) return std::nullopt;
  return rows_along(x, -1, "x").source.rows.count;
}

std::shared_ptr<const CopyPlan> plan_batch(const BatchTable& x, const Destinations& out,
                                           bool scaled, Device device) {
  CopyPlanner planner(copy_tuning(device), {}, x.size());
  for (int64_t i = 0; i < x.size(); ++i) {
    const Tensor from = x.member(i);
    const Tensor to = out.table.member(i);
    if (to.shape != from.shape) {
      fail<ValueError>(Label("out", i), " has shape ", to.shape, ", but ", Label("x", i), " has ",
                       from.shape);
    }
    check_conversion(from.dtype, {"x", i}, to.dtype, scaled);
    planner.add(from, to, i);
  }
  if (!out.is_new) check_batch_outputs(out.table, &x, "x", true);
  return planner.finish();
}

}  // namespace

void cast(const Input& x, const Input& out, const CastOptions& options, const Context& context) {
  check_same_layout(out, "out", x, "x");
  check_device(x, context.device);
  check_rounding(options);
  if (options.rounding == Rounding::stochastic) {
    const Conversion checked(options, rows_to_scale(x), context);
    return cast_at_random(x, out, options, context);
  }
  std::visit(
      [&]<class Layout>(const Layout& from) {
        cast_layouts(from, std::get<Layout>(out), options, context);
      },
      x);
}

std::shared_ptr<const PackedLayout> cast_layout(const BatchTable& x, DType dtype) {
  return x.memo().get<PackedLayout>(Memo::Topic::cast_layout, {static_cast<int64_t>(dtype)}, [&] {
    return std::make_shared<PackedLayout>(dtype, x.size(),
                                          [&](int64_t i) { return Dims(x.shape(i)); });
  });
}

void cast(const BatchTable& x, const Destinations& out, const CastOptions& options,
          const Context& context) {
  check_rounding(options);
  Conversion conversion(options, x.size(), context);
  if (!out.is_new) {
    check_device(out.table, "out", context.device);
    if (const Tensor* scale = conversion.scale_tensor())
      check_disjoint(*scale, "scale", out.table, "out");
  }
  const auto plan = x.memo().get<CopyPlan>(
      Memo::Topic::cast_plan, {out.table.id(), conversion.scaled() ? 1 : 0},
      [&] { return plan_batch(x, out, conversion.scaled(), context.device); });
  conversion.run(*plan, out.origin);
}

}  // namespace ops

void cast(const Input& x, const Input& out, const CastOptions& options, const Context& context) {
  as_operator("cast", [&] { ops::cast(x, out, options, context); });
}

}  // namespace serried
