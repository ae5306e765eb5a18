// What the layout classes need: checking and placing their indices.
#include "ops/rows.h"

#include "bindings/bindings.h"
#include "bindings/call.h"
#include "core/checks.h"
#include "core/describe.h"
#include "cuda/transfer.h"

namespace serried::python {
namespace {

/// A list of integers as a NumPy array. An array stays as it is.
nb::object as_array(nb::handle indices, const char* name) {
  if (find_library(indices) != nullptr) return nb::borrow(indices);
  try {
    return nb::module_::import_("serried._libraries").attr("index_array")(indices);
  } catch (const nb::python_error& error) {
    fail<TypeError>(name, " must be an array or a list of integers: ", reason(error));
  }
}

/// A copy of a host vector, in the call's library and on its device.
nb::object place(Call& call, const Tensor& host) {
  const bool wide = host.dtype == DType::int64 && !call.narrows_results();
  const auto placed = call.allocate({wide ? DType::int64 : DType::int32, host.shape});
  call.run([&](const Context& context) { ops::copy_host_indices(host, placed.second, context); });
  return placed.first;
}

/// Returns the offsets, on the values' device.
nb::object prepare_ragged(nb::handle values, nb::handle offsets, bool check) {
  return as_operator("Ragged", [&] {
    Call call;
    const Array imported = import_array(values, "values");  // gradients are the operators' concern
    call.join(*imported.library, imported.tensor.device, "values");
    nb::object array = as_array(offsets, "offsets");
    const Ragged rows{imported.tensor, call.input(array, "offsets")};
    check_structure(rows);
    const bool on_host = !rows.offsets.device.is_cuda();
    if (!on_host) check_device(rows.offsets.device, "offsets", call.device());
    if (check) {
      call.run([&](const Context& context) {
        if (on_host || !cuda::is_capturing(context))
          ops::validate_offsets(rows, on_host ? Context{} : context);
      });
    }
    const bool in_place = array.is(offsets) && rows.offsets.device == call.device();
    return in_place ? array : place(call, rows.offsets);
  });
}

}  // namespace

void bind_rows(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("prepare_ragged", prepare_ragged, any, any, nb::arg());
}

}  // namespace serried::python
