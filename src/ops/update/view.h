// What one name stands for in one member, as a tensor.
#pragma once

#include "ops/update/footprint.h"
#include "ops/update/task.h"

namespace serried::update {

struct View {
  Tensor tensor;  ///< Its elements. Those of a slot are the ring's first slice.
  Label label = "";
  const Binding* binding = nullptr;  ///< Null for a plain tensor.
  Ring ring{};

  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(binding);
  }
  [[nodiscard]] bool has_rows() const { return as<Ragged>() != nullptr || as<Padded>() != nullptr; }
  /// "a Ragged", and so on.
  [[nodiscard]] const char* kind() const;
};

/// Checks the tensors by themselves, and notes them in `footprint`. A per_row beside lists gives
/// the member's own entry. False if the name stands for a number.
bool open_view(const BoundArguments& arguments, int name, int64_t member, Footprint& footprint,
               View& view);

/// Turns a view with an entry for each member into that of one.
void take_entry(View& view, int64_t member, int64_t members);

}  // namespace serried::update
