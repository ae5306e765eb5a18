#include "ops/copy/split.h"

#include <utility>

#include "base/checks.h"
#include "ops/copy/copy.h"
#include "ops/copy/planner.h"
#include "rows/batch_table.h"
#include "rows/layouts.h"

namespace serried {
namespace ops {
namespace {

void check_part_count(int64_t count) {
  if (count > Split::kMostParts)
    fail<ValueError>("there would be ", count, " parts, but the limit is ", Split::kMostParts);
}

std::vector<int64_t> part_sizes(int64_t count, int64_t length, int64_t axis) {
  if (count <= 0) fail<ValueError>("sections is ", count, ", but must be at least 1");
  if (length % count != 0) {
    fail<ValueError>("sections is ", count, ", which does not divide axis ", axis, " of size ",
                     length);
  }
  check_part_count(count);
  return std::vector(count, length / count);
}

std::vector<int64_t> part_sizes(std::vector<int64_t> sizes, int64_t length, int64_t axis) {
  check_part_count(std::ssize(sizes));
  int64_t left = length;
  int64_t open = -1;
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    const auto refuse = [&](const auto&... reason) {
      fail<ValueError>(Label("sections", i), " is ", sizes[i], reason...);
    };
    if (sizes[i] < -1) refuse(", but must be a size or -1");
    if (sizes[i] == -1 && open >= 0) refuse(", but so is ", Label("sections", open));
    if (sizes[i] > left)
      refuse(", but only ", left, " of the ", length, " places on axis ", axis, " are left");
    if (sizes[i] == -1) open = i;
    left -= std::max<int64_t>(sizes[i], 0);
  }
  if (open >= 0) sizes[open] = std::exchange(left, 0);
  if (left != 0)
    fail<ValueError>("sections add up to ", length - left, ", but axis ", axis, " has size ",
                     length);
  return sizes;
}

}  // namespace

Split::Split(const Tensor& x, std::optional<Sections> sections, int64_t axis)
    : x_(x),
      seam_{sections ? Seam::Kind::along : Seam::Kind::stacked,
            checked_axis(axis, "axis", x.rank(), "x")} {
  check_view(x, "x");
  const int64_t length = x.shape[static_cast<int>(seam_.axis)];
  if (sections) {
    sizes_ = std::visit([&](auto& given) { return part_sizes(std::move(given), length, axis); },
                        *sections);
  } else if (length > 0) {
    sizes_ = part_sizes(length, length, axis);
  }
}

std::shared_ptr<const PackedLayout> Split::layout() const {
  Slicer slicer(x_, seam_);
  return std::make_shared<PackedLayout>(x_.dtype, std::ssize(sizes_),
                                        [&](int64_t i) { return slicer.next(sizes_[i]).shape; });
}

void Split::run(const Destinations& out, const Context& context) const {
  const BatchTable& parts = out.table;
  check_device(x_.device, "x", context.device);
  if (parts.size() != std::ssize(sizes_))
    fail<ValueError>("out has ", parts.size(), " entries, but there are ", sizes_.size(), " parts");
  if (!out.is_new) {
    check_device(parts, "out", context.device);
    check_disjoint(x_, "x", parts, "out");
  }

  CopyCall call{};
  call.origin = {address_of(x_.data), out.origin};
  Memo::Key key = seam_.key(x_);
  key.insert(key.end(), sizes_.begin(), sizes_.end());
  const auto plan = parts.memo().get<CopyPlan>(Memo::Topic::split_plan, std::move(key), [&] {
    CopyPlanner planner(copy_tuning(context.device), {call.origin.from, 0}, parts.size());
    Slicer slicer(x_, seam_);
    for (int64_t i = 0; i < parts.size(); ++i) {
      const Tensor& from = slicer.next(sizes_[i]);
      if (parts.is_skipped(i)) continue;
      const Tensor to = parts.member(i);
      if (to.shape != from.shape)
        fail<ValueError>(Label("out", i), " has shape ", to.shape, ", but that part has ",
                         from.shape);
      check_conversion(x_.dtype, "x", to.dtype);
      planner.add(from, to);
    }
    if (!out.is_new) check_batch_outputs(parts, nullptr);
    return planner.finish();
  });
  run_copy({*plan, call}, context);
}

}  // namespace ops

Parts::Parts(std::span<const std::optional<Tensor>> tensors)
    : batch_(as_operator("Parts", [&] {
        auto table = std::make_shared<BatchTable>("tensors", tensors.size());
        for (const std::optional<Tensor>& tensor : tensors)
          tensor ? table->add(*tensor) : table->skip();
        table->seal();
        return table;
      })) {}

void split(const Tensor& x, const Sections& sections, std::int64_t axis, const Parts& out,
           const Context& context) {
  as_operator("split",
              [&] { ops::Split(x, sections, axis).run(Destinations(out.table()), context); });
}

void unstack(const Tensor& x, std::int64_t axis, const Parts& out, const Context& context) {
  as_operator("unstack",
              [&] { ops::Split(x, std::nullopt, axis).run(Destinations(out.table()), context); });
}

}  // namespace serried
