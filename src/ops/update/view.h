// What one name stands for in one member.
#pragma once

#include "ops/update/footprint.h"
#include "ops/update/task.h"

namespace serried::update {

struct View {
  /// Its elements. Those of a slot are the ring's first slice. With a choice, an axis of rows has
  /// the size of the entries.
  Tensor tensor;
  Label label = "";
  const Binding* binding = nullptr;  ///< Null for a plain tensor.
  Ring ring{};
  const Tensor* choice = nullptr;  ///< The rows of an Only.
  int64_t all_rows = 0;            ///< The size of the first axis before the choice.

  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return bound_as<Kind>(binding);
  }
  [[nodiscard]] bool has_rows() const { return as<Ragged>() != nullptr || as<Padded>() != nullptr; }
  [[nodiscard]] bool has_indices() const {
    return choice != nullptr && choice->dtype != DType::boolean;
  }

  /// All rows of a Ragged or a Padded, or of what a choice is made from.
  [[nodiscard]] Rows rows() const;
  /// How many rows it stands for.
  [[nodiscard]] int64_t entries() const {
    return choice != nullptr ? choice->shape[0] : rows().count;
  }

  /// Names the kind for an error message, as in "a Ragged".
  [[nodiscard]] const char* kind() const;
};

/// Checks the tensors by themselves, and notes them in `footprint`. A per_row beside lists gives
/// the member's own entry. False if the name stands for a number.
bool open_view(const BoundArguments& arguments, int name, int64_t member, Footprint& footprint,
               View& view);

/// Turns a view with an entry for each member into that of one.
void take_entry(View& view, int64_t member, int64_t members);

}  // namespace serried::update
