// Each of these adds one file's functions to serried._core.
#pragma once

#include <nanobind/nanobind.h>

namespace serried::python {

void bind_batch(nanobind::module_& module);
void bind_debug(nanobind::module_& module);
void bind_reduce(nanobind::module_& module);
void bind_rows(nanobind::module_& module);

}  // namespace serried::python
