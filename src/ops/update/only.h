// A member whose operands choose rows: how it is described, and what the host checks of it.
#pragma once

#include "ops/update/view.h"

namespace serried::update {

struct Member;

/// Checks the shape and dtype of the indices or the mask for `count` rows of `owner`.
void check_choice(const Tensor& choice, int64_t count, Label owner);

/// Refuses indices on the host that are repeated or out of range.
void check_chosen_indices(const Tensor& choice, int64_t count, Label owner);

/// What the host checks of a choice before each run.
struct ChoiceCheck {
  struct Operand {
    ChosenRows chosen;
    Label label;
    const Tensor* choice;
    bool has_rows;
  };

  int64_t entries;
  std::vector<Operand> operands;  ///< The model comes first.

  void check() const;
};

struct MemberChoice {
  ChosenRows model;
  /// The operands that are shifted, by ascending number.
  std::vector<std::pair<int, ChosenTrack>> operands;
};

/// Turns a member whose `operands` were read as if they were whole into one with entries for rows.
/// `model` is the one that gives it rows, if any does.
ChoiceCheck apply_choice(std::span<const View> operands, const View* model, Member& member);

}  // namespace serried::update
