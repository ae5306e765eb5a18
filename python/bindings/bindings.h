// Each of these adds one file's functions to serried._core.
#pragma once

#include <nanobind/nanobind.h>

#include "core/message.h"

namespace serried::python {

void bind_batch(nanobind::module_& module);
void bind_cast(nanobind::module_& module);
void bind_debug(nanobind::module_& module);
void bind_filter(nanobind::module_& module);
void bind_join(nanobind::module_& module);
void bind_reduce(nanobind::module_& module);
void bind_repack(nanobind::module_& module);
void bind_rows(nanobind::module_& module);
void bind_scan(nanobind::module_& module);
void bind_select(nanobind::module_& module);
void bind_take(nanobind::module_& module);
void bind_update(nanobind::module_& module);

/// Binds a function whose arguments are any Python objects. Its errors name `operator_name`, which
/// is `name` unless given.
template <auto kFunction>
void define_operator(nanobind::module_& module, const char* name,
                     const char* operator_name = nullptr) {
  const std::string_view prefix = operator_name != nullptr ? operator_name : name;
  [&]<class... Handles>(nanobind::object (*)(Handles...)) {
    module.def(
        name,
        [prefix](Handles... arguments) {
          return as_operator(prefix, [&] { return kFunction(arguments...); });
        },
        (static_cast<void>(Handles{}), nanobind::arg().none())...);
  }(kFunction);
}

}  // namespace serried::python
