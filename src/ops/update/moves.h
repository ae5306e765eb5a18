// Tensors that move from run to run, as gradients do. How far each lies from where it was planned
// travels with the job's numbers, and so the plan stays.
#pragma once

#include <optional>

#include "ops/update/arguments.h"

namespace serried::update {

/// The names whose tensors lie elsewhere than `before`, or nothing if more than that and the
/// numbers differ. Only lists of tensors as operands, and tensors as params, can move.
std::optional<NameSet> moved_names(const BoundArguments& now, const BoundArguments& before);

/// Where the shifts of the names that may move lie, behind the params' numbers.
class Moves {
 public:
  /// `planned` must outlive it.
  Moves(const BoundArguments& planned, const NameSet& names);

  [[nodiscard]] const NameSet& names() const { return names_; }
  /// A bit for each operand among them.
  [[nodiscard]] uint64_t operands() const { return operands_; }

  /// That of a member's first moving operand, which the others follow.
  [[nodiscard]] int64_t position(int64_t member) const;
  /// Gives -1 for a param that stays.
  [[nodiscard]] int32_t position_of_param(int name) const;
  [[nodiscard]] int64_t end() const { return position(planned_.members()); }

  /// In bytes.
  [[nodiscard]] std::vector<int64_t> shifts_to(const BoundArguments& now) const;

 private:
  const BoundArguments& planned_;
  NameSet names_;
  uint64_t operands_ = 0;
  std::vector<int> params_;
};

}  // namespace serried::update
