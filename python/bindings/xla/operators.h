// What XLA runs in the place of each binding. It has no Python to call, and its results exist
// already, but are unwritten.
#pragma once

#include <map>

#include "bindings/xla/frame.h"
#include "rows/operand_checks.h"

namespace serried::python::xla {

using Operator = void (*)(Frame&);

/// A file has one of these at namespace scope, with its operators by their records' names.
struct Operators {
  using Table = std::map<std::string_view, Operator>;

  Operators(std::initializer_list<Table::value_type> own) noexcept { all().insert(own); }

  static Table& all() {
    static Table table;
    return table;
  }
};

/// As read_axis().
inline std::optional<std::int64_t> axis_of(const Frame& frame, const Input& x) {
  const auto axis = frame.optional<std::int64_t>("axis");
  if (axis == -1 && !frame.has("axis.is_default")) check_named_axes(x, {-1});
  return axis;
}

}  // namespace serried::python::xla
