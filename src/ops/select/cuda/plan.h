// Which kernels a select or sort needs, and their scratch. It follows from what the host knows.
#pragma once

#include "base/carver.h"
#include "ops/select/cuda/arguments.h"

namespace serried::cuda {

struct SelectPlan {
  /// Who takes the long lines.
  enum class Finish : unsigned char { warps, small_blocks, large_blocks, radix_sort };

  SelectArguments arguments{};
  int element_bytes;
  Finish finish = Finish::radix_sort;
  bool lists_lines;  ///< Otherwise all lines have one length, and so one class.
  bool has_teams;    ///< The first kernel takes short lines with teams, and not with whole warps.

  explicit SelectPlan(const Selection& selection);

  /// Whether the first kernel has lines to take or to list.
  [[nodiscard]] bool has_short_lines() const;
  [[nodiscard]] bool has(LineClass lines) const { return arguments.lists[lines].capacity > 0; }
  [[nodiscard]] bool has_upper_levels() const;

  /// Sets the arguments' pointers into scratch. The lists' totals come first, to be zeroed at once.
  void carve(Carver& carver);

 private:
  void choose_classes();
  void size_list(LineClass lines);
  void carve_radix(Carver& carver);
};

}  // namespace serried::cuda
