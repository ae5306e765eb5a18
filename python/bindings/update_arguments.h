// Python's keywords as the arguments of a custom update.
#pragma once

#include <memory>
#include <vector>

#include "bindings/holding.h"
#include "ops/update/definition.h"

namespace serried::python {

/// The arrays behind each name of a job.
class HeldArguments {
 public:
  explicit HeldArguments(std::shared_ptr<const update::Definition> definition)
      : definition_(std::move(definition)), held_(definition_->names.size()) {}

  /// Replaces what was held for the names in `keywords`.
  Arguments read(const nb::dict& keywords, Hold hold);

  void check_writable() const;
  void join(Call& call) const;

 private:
  struct Held {
    std::shared_ptr<const Holding> elements;
    std::shared_ptr<const Holding> indices;  ///< Offsets, lengths or a slot's index, if any.
  };

  Argument read_argument(nb::handle object, int name, Hold hold);
  [[nodiscard]] bool is_on_gpu() const;

  std::shared_ptr<const update::Definition> definition_;
  std::vector<Held> held_;
};

}  // namespace serried::python
