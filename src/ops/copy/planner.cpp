// What fits neither adjacent rows nor a panel is walked element by element, in row tiles. Addresses
// in a plan count from an origin, so that a Batch can keep the plan for outputs that move.
#include "ops/copy/planner.h"

#include <cstdlib>

#include "base/dims.h"

namespace serried {
namespace {

Panel new_panel(bool joins, int64_t rows, Ends row_step, int member) {
  Panel panel{};
  panel.rows = rows;
  panel.row_step = joins ? row_step.to : row_step.from;
  panel.member = member;
  panel.joins = joins;
  return panel;
}

}  // namespace

CopyAxes::CopyAxes(const Tensor& from, const Tensor& to, const Dims& chosen)
    : element_{info(from.dtype).bytes, info(to.dtype).bytes} {
  Strides from_strides{};
  Strides to_strides{};
  const std::array<MergeOperand, 2> operands{
      {{&from.strides, &from_strides}, {&to.strides, &to_strides}}};
  const Axes merged = merge_axes(to.shape, chosen, operands);
  count_ = merged.count;
  for (int i = 0; i < count_; ++i) {
    axes_[i] = {merged.sizes[i],
                {from_strides.along[i] * element_.from, to_strides.along[i] * element_.to}};
  }
}

void CopyAxes::remove(int axis) {
  std::shift_left(axes_.begin() + axis, axes_.begin() + count_--, 1);
}

Route CopyAxes::append_to(std::vector<CopyAxis>& table) const {
  const Route route{static_cast<int>(table.size()), count_};
  table.insert(table.end(), axes_.begin(), axes_.begin() + count_);
  return route;
}

int CopyPlanner::Draft::whole_bytes(bool joins) const {
  return info(joins ? step.to : step.from).bytes;
}

void CopyPlanner::Draft::add_entry(CopyEntry entry, int64_t row_count) {
  entry.position = step.path_length;
  entry.first_row = rows;
  entries.push_back(entry);
  rows += row_count;
  step.path_length += step.tiling.position(row_count, row_count * entry.length);
}

/// Adds a part to the last panel: to its last slab if it lies beside that, else as a new slab.
void CopyPlanner::Draft::add_part(Ends start, int width, int most_columns) {
  Panel& panel = panels.back();
  const int64_t whole = panel.joins ? start.to : start.from;
  const auto continues = [&](const Slab& slab) {
    return slab.columns + width <= most_columns &&
           whole == slab.address + slab.columns * whole_bytes(panel.joins);
  };
  if (panel.slabs.value == 0) panel.first_slab = static_cast<int>(slabs.size());
  if (panel.slabs.value == 0 || !continues(slabs.back())) {
    slabs.push_back({whole, static_cast<int>(columns.size()), 0});
    ++panel.slabs.value;
  }
  Slab& slab = slabs.back();
  columns.insert(columns.end(), width,
                 {panel.joins ? start.from : start.to, SmallDivisor::of(width),
                  static_cast<uint16_t>(width), static_cast<uint16_t>(slab.columns)});
  slab.columns += width;
}

/// Gives each panel the highest bands that its widest slab has room for.
void CopyPlanner::Draft::cut_into_bands(const CopyTuning& tuning) {
  for (std::size_t i = 0; i < panels.size(); ++i) {
    Panel& panel = panels[i];
    const auto own = std::span(slabs).subspan(panel.first_slab, panel.slabs.value);
    const int widest = std::ranges::max(own, {}, &Slab::columns).columns;
    const PanelStaging staging(widest * whole_bytes(panel.joins), panel.row_step,
                               part_bytes(panel.joins));
    while ((int64_t{1} << panel.band_shift) < panel.rows &&
           staging.bytes(2 << panel.band_shift) <= tuning.panel_bytes) {
      ++panel.band_shift;
    }
    panel.bands = make_divisor(ceil_div(panel.rows, int64_t{1} << panel.band_shift));
    panel.slabs = make_divisor(panel.slabs.value);
    panel.first_tile = step.panels.tiles;
    step.panels.tiles += matrices[i] * panel.bands.value * panel.slabs.value;
    (panel.joins ? step.has_joins : step.has_splits) = true;
  }
}

CopyPlanner::Draft& CopyPlanner::draft_for(DType from, DType to) {
  for (Draft& draft : drafts_) {
    if (draft.step.from == from && draft.step.to == to) return draft;
  }
  drafts_.push_back({{from, to, EntryList{}, copy_tiling(tuning_, from, to)}});
  if (drafts_.size() == 1) drafts_[0].entries.reserve(expected_pairs_);
  return drafts_.back();
}

/// Takes a pair of a few columns, which are contiguous on one side and amid others on the other.
bool CopyPlanner::add_as_part(Draft& draft, const CopyAxes& axes, Ends start, int member) const {
  const int row_axis = axes.count() - 1;
  if (row_axis > 1 || (row_axis == 1 && !axes.runs_adjacent())) return false;
  const int64_t width = row_axis == 1 ? axes.size(0) : 1;
  const Ends step = axes.step(row_axis);
  const bool joins = step.from == width * draft.part_bytes(true);
  if (!joins && step.to != width * draft.part_bytes(false)) return false;
  if (width > kWidestPart || axes.size(row_axis) < kLeastPanelRows) return false;

  const Panel panel = new_panel(joins, axes.size(row_axis), step, member);
  const auto key = [](const Panel& of) {
    return std::tuple(of.joins, of.rows, of.row_step, of.member, of.route.count);
  };
  if (draft.panels.empty() || key(draft.panels.back()) != key(panel)) {
    draft.panels.push_back(panel);
    draft.matrices.push_back(1);
  }
  draft.add_part(start, static_cast<int>(width), tuning_.slab_columns);
  return true;
}

/// Takes a pair whose source is contiguous along one axis, and its destination along another. The
/// shorter of the two gives the columns.
bool CopyPlanner::add_as_transpose(Draft& draft, CopyAxes axes, Ends start, int member) {
  int source_axis = 1;
  while (source_axis < axes.count() && axes.step(source_axis).from != info(draft.step.from).bytes)
    ++source_axis;
  if (source_axis == axes.count() || axes.step(0).to != info(draft.step.to).bytes) return false;
  const bool joins = axes.size(0) <= axes.size(source_axis);
  const int row_axis = joins ? source_axis : 0;
  const int64_t columns = axes.size(source_axis - row_axis);
  const Ends column_step = axes.step(source_axis - row_axis);
  if (columns * axes.size(row_axis) < kLeastTransposed) return false;

  Panel panel = new_panel(joins, axes.size(row_axis), axes.step(row_axis), member);
  axes.remove(source_axis);
  axes.remove(0);
  panel.route = axes.append_to(axes_);
  draft.panels.push_back(panel);
  int64_t& matrices = draft.matrices.emplace_back(1);
  for (int axis = 0; axis < axes.count(); ++axis) matrices *= axes.size(axis);
  for (int64_t column = 0; column < columns; ++column)
    draft.add_part(start + column_step * column, 1, tuning_.transposed_columns);
  return true;
}

void CopyPlanner::add(const Tensor& from, const Tensor& to, int64_t member) {
  CopyEntry entry{};
  entry.length = to.size();
  if (entry.length == 0) return;
  entry.start = {address_of(from.data) - origin_.from, address_of(to.data) - origin_.to};
  entry.member = static_cast<int>(member);
  Draft& draft = draft_for(from.dtype, to.dtype);
  if (from.is_contiguous() && to.is_contiguous()) return draft.add_entry(entry, 1);

  CopyAxes axes(from, to, by_falling_stride(to.strides));
  if (axes.count() == 1 && axes.runs_adjacent()) return draft.add_entry(entry, 1);
  if (add_as_part(draft, axes, entry.start, entry.member)) return;
  if (axes.runs_adjacent() && axes.size(0) >= kLeastRowLength) {
    const int64_t rows = entry.length / axes.size(0);
    entry.length = axes.size(0);
    axes.remove(0);
    entry.route = axes.append_to(axes_);
    return draft.add_entry(entry, rows);
  }
  if (add_as_transpose(draft, axes, entry.start, entry.member)) return;
  entry.walked = true;
  entry.route = axes.append_to(axes_);
  draft.add_entry(entry, 1);
}

std::shared_ptr<const CopyPlan> CopyPlanner::finish() {
  auto plan = std::make_shared<CopyPlan>();
  plan->table.append(axes_);
  for (Draft& draft : drafts_) {
    draft.cut_into_bands(tuning_);
    CopyStep& step = plan->steps.emplace_back(draft.step);
    step.layout = EntryList{plan->table.append(draft.entries), std::ssize(draft.entries)};
    step.panels.panels = plan->table.append(draft.panels);
    step.panels.slabs = plan->table.append(draft.slabs);
    step.panels.columns = plan->table.append(draft.columns);
    step.panels.count = std::ssize(draft.panels);
  }
  return plan;
}

}  // namespace serried
