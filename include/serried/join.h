// Joining tensors and splitting them. Elements are converted to their output's dtype as by cast().
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "serried/context.h"
#include "serried/rows.h"

namespace serried {

/// Without an axis, each tensor is flattened first.
Dims concat_shape(const Batch& xs, std::optional<std::int64_t> axis);
void concat(const Batch& xs, std::optional<std::int64_t> axis, const Tensor& out,
            const Context& context = {});

/// Axis 0 appends the rows, and axis 1 joins row i with row i. The values of `out` must be at least
/// as long as those of all inputs together; its offsets are written too.
void concat(std::span<const Ragged> xs, std::int64_t axis, const Ragged& out,
            const Context& context = {});

Dims stack_shape(const Batch& xs, std::int64_t axis);
void stack(const Batch& xs, std::int64_t axis, const Tensor& out, const Context& context = {});

/// A count that divides the axis, or the parts' sizes with at most one -1.
using Sections = std::variant<std::int64_t, std::vector<std::int64_t>>;

/// The outputs of a split. A part that has no tensor is skipped.
class Parts {
 public:
  Parts(Batch all) : batch_(std::move(all)) {}  // NOLINT(*-explicit-*)
  explicit Parts(std::span<const std::optional<Tensor>> tensors);

  [[nodiscard]] const BatchTable& table() const { return batch_.table(); }

 private:
  Batch batch_;
};

void split(const Tensor& x, const Sections& sections, std::int64_t axis, const Parts& out,
           const Context& context = {});
void unstack(const Tensor& x, std::int64_t axis, const Parts& out, const Context& context = {});

}  // namespace serried
