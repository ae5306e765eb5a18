#include "ops/copy/join.h"

#include "base/checks.h"
#include "ops/copy/copy.h"
#include "ops/copy/planner.h"
#include "rows/layouts.h"

namespace serried {
namespace {

Dims without(const Dims& dims, std::int64_t axis) {
  Dims rest;
  for (int i = 0; i < dims.size(); ++i) {
    if (i != axis) rest.push_back(dims[i]);
  }
  return rest;
}

}  // namespace

Memo::Key Seam::key(const Tensor& whole) const {
  Memo::Key key{static_cast<std::int64_t>(kind), axis, static_cast<std::int64_t>(whole.dtype),
                whole.rank()};
  key.insert(key.end(), whole.shape.begin(), whole.shape.end());
  key.insert(key.end(), whole.strides.begin(), whole.strides.end());
  return key;
}

Slicer::Slicer(const Tensor& whole, Seam seam)
    : seam_(seam), view_(whole), stride_(whole.strides[static_cast<int>(seam.axis)]) {
  if (seam.kind != Seam::Kind::stacked) return;
  view_.shape = without(whole.shape, seam.axis);
  view_.strides = without(whole.strides, seam.axis);
}

const Tensor& Slicer::next(std::int64_t places) {
  // An empty whole may have no memory to point into.
  if (view_.data != nullptr)
    view_.data = static_cast<char*>(view_.data) + taken_ * stride_ * info(view_.dtype).bytes;
  taken_ = places;
  if (seam_.kind == Seam::Kind::along) view_.shape[static_cast<int>(seam_.axis)] = places;
  return view_;
}

const Tensor& Slicer::next(const Dims& shape) {
  if (seam_.kind == Seam::Kind::stacked) return next(1);
  if (seam_.kind == Seam::Kind::along) return next(shape[static_cast<int>(seam_.axis)]);
  view_.shape = view_.strides = shape;
  std::int64_t size = 1;
  for (int axis = shape.size() - 1; axis >= 0; size *= shape[axis--])
    view_.strides[axis] = size * stride_;
  return next(size);
}

namespace ops {
namespace {

/// Checks that every axis but `free_axis` has the size that it has in the first input.
void check_like_first(const BatchTable& xs, int64_t member, int free_axis) {
  const auto first = xs.shape(0);
  const auto shape = xs.shape(member);
  const auto refuse = [&](const auto&... requirement) {
    fail<ValueError>(Label("xs", member), " has shape ", Dims(shape), ", but ", requirement...,
                     " as in xs[0]");
  };
  if (shape.size() != first.size()) refuse("the number of axes must be ", first.size());
  for (int axis = 0; axis < std::ssize(first); ++axis) {
    if (axis != free_axis && shape[axis] != first[axis])
      refuse("axis ", axis, " must be ", first[axis]);
  }
}

Dims find_joined_shape(const BatchTable& xs, Seam seam) {
  int64_t size = 0;
  for (int64_t i = 0; i < xs.size(); size += xs.length(i++)) check_result_size(size, xs.length(i));
  if (seam.kind == Seam::Kind::flattened || xs.size() == 0) return {size};

  const Dims first(xs.shape(0));
  if (seam.kind == Seam::Kind::stacked) {
    const int axis = checked_axis(seam.axis, "axis", first.size() + 1, "the result");
    for (int64_t i = 1; i < xs.size(); ++i) check_like_first(xs, i, -1);
    Dims shape;
    for (int i = 0; i <= first.size(); ++i)
      shape.push_back(i == axis ? xs.size() : first[i - (i > axis ? 1 : 0)]);
    return shape;
  }
  const int axis = checked_axis(seam.axis, "axis", first.size(), {"xs", 0});
  Dims shape = first;
  for (int64_t i = 1; i < xs.size(); ++i) {
    check_like_first(xs, i, axis);
    check_result_size(shape[axis], xs.shape(i)[axis]);
    shape[axis] += xs.shape(i)[axis];
  }
  return shape;
}

}  // namespace

Dims joined_shape(const BatchTable& xs, Seam seam) {
  return *xs.memo().get<Dims>(Memo::Topic::joined_shape,
                              {static_cast<int64_t>(seam.kind), seam.axis},
                              [&] { return std::make_shared<Dims>(find_joined_shape(xs, seam)); });
}

DType common_dtype(const BatchTable& xs, const char* name) {
  if (xs.size() == 0) return DType::float64;
  const DType first = xs.groups().front().dtype;
  for (const BatchTable::Group& group : xs.groups())
    check_same_dtype(group.dtype, {name, group.first_member}, first);
  return first;
}

void join(const BatchTable& xs, const char* name, Seam seam, const Tensor& out,
          const Context& context) {
  check_device(xs, name, context.device);
  // Without inputs, nothing is known of the result's other axes.
  const bool any_shape = xs.size() == 0 && out.size() == 0;
  check_output(out, "out", {out.dtype, any_shape ? out.shape : joined_shape(xs, seam)},
               context.device);
  for (const BatchTable::Group& group : xs.groups())
    check_conversion(group.dtype, {name, group.first_member}, out.dtype);
  check_disjoint(out, "out", xs, name);
  if (out.size() == 0) return;

  if (seam.axis < 0) seam.axis += out.rank();
  CopyCall call{};
  call.origin.to = address_of(out.data);
  const auto plan = xs.memo().get<CopyPlan>(Memo::Topic::join_plan, seam.key(out), [&] {
    CopyPlanner planner(copy_tuning(context.device), call.origin, xs.size());
    Slicer slicer(out, seam);
    for (int64_t i = 0; i < xs.size(); ++i) {
      const Tensor part = xs.member(i);
      planner.add(part, slicer.next(part.shape));
    }
    return planner.finish();
  });
  run_copy({*plan, call}, context);
}

}  // namespace ops

Dims concat_shape(const Batch& xs, std::optional<std::int64_t> axis) {
  return as_operator("concat",
                     [&] { return ops::joined_shape(xs.table(), ops::concat_seam(axis)); });
}

void concat(const Batch& xs, std::optional<std::int64_t> axis, const Tensor& out,
            const Context& context) {
  as_operator("concat", [&] { ops::join(xs.table(), "xs", ops::concat_seam(axis), out, context); });
}

Dims stack_shape(const Batch& xs, std::int64_t axis) {
  return as_operator("stack",
                     [&] { return ops::joined_shape(xs.table(), {Seam::Kind::stacked, axis}); });
}

void stack(const Batch& xs, std::int64_t axis, const Tensor& out, const Context& context) {
  as_operator("stack",
              [&] { ops::join(xs.table(), "xs", {Seam::Kind::stacked, axis}, out, context); });
}

}  // namespace serried
