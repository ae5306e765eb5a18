// Chooses the tiles for copies between tensors whose shapes the host knows.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "ops/copy/copy.h"
#include "ops/copy/rules.h"
#include "serried/tensor.h"

namespace serried {

/// Merged axes, innermost first. There is always one to start with.
class CopyAxes {
 public:
  /// The `chosen` axes, outermost first, of two tensors. Sizes are those of `to`.
  CopyAxes(const Tensor& from, const Tensor& to, const Dims& chosen);

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] int64_t size(int axis) const { return axes_[axis].size.value; }
  [[nodiscard]] Ends step(int axis) const { return axes_[axis].step; }

  /// Whether the innermost axis has adjacent elements on both sides.
  [[nodiscard]] bool runs_adjacent() const {
    return step(0).from == element_.from && step(0).to == element_.to;
  }

  void remove(int axis);

  /// Adds the axes to those of a table.
  Route append_to(std::vector<CopyAxis>& table) const;

  /// As append_to(), but with no axes where all elements are adjacent.
  Route route_to_elements(std::vector<CopyAxis>& table) const {
    return count_ == 1 && runs_adjacent() ? Route{} : append_to(table);
  }

 private:
  std::array<CopyAxis, kMaxAxes> axes_{};
  int count_;
  Ends element_;
};

/// A tensor of at most this many columns is a part of a panel, if it has at least this many rows.
constexpr int kWidestPart = 128;
constexpr int kLeastPanelRows = 32;
/// A transpose of fewer elements would leave its tile nearly empty.
constexpr int kLeastTransposed = 1024;
/// Adjacent elements that are worth a row of their own. Fewer are walked one by one.
constexpr int kLeastRowLength = 32;

class CopyPlanner {
 public:
  /// Addresses are planned as distances from `origin`, so that the plan can serve another.
  CopyPlanner(const CopyTuning& tuning, Ends origin, int64_t expected_pairs)
      : tuning_(tuning), origin_(origin), expected_pairs_(expected_pairs) {}

  /// Adds a copy between two tensors of one shape. `member` picks the scale.
  void add(const Tensor& from, const Tensor& to, int64_t member = 0);

  std::shared_ptr<const CopyPlan> finish();

 private:
  /// A step whose tables are still growing.
  struct Draft {
    CopyStep step;
    std::vector<CopyEntry> entries{};
    int64_t rows = 0;
    std::vector<Panel> panels{};
    std::vector<int64_t> matrices{};  ///< Of each panel.
    std::vector<Slab> slabs{};
    std::vector<PanelColumn> columns{};

    [[nodiscard]] int whole_bytes(bool joins) const;
    [[nodiscard]] int part_bytes(bool joins) const { return whole_bytes(!joins); }
    void add_entry(CopyEntry entry, int64_t row_count);
    void add_part(Ends start, int width, int most_columns);
    void cut_into_bands(const CopyTuning& tuning);
  };

  Draft& draft_for(DType from, DType to);
  bool add_as_part(Draft& draft, const CopyAxes& axes, Ends start, int member) const;
  bool add_as_transpose(Draft& draft, CopyAxes axes, Ends start, int member);

  CopyTuning tuning_;
  Ends origin_;
  int64_t expected_pairs_;
  std::vector<Draft> drafts_;
  std::vector<CopyAxis> axes_;
};

}  // namespace serried
