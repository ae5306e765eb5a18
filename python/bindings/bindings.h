// Each of these adds one file's functions to serried._core.
#pragma once

#include <nanobind/nanobind.h>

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

}  // namespace serried::python
