#include <nanobind/stl/string.h>

#include "bindings/definitions.h"
#include "bindings/exit.h"
#include "bindings/library.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](PyObject* type, const Error& error) {
    PyErr_SetObject(type, as_text(error.what()).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const TypeError& error) {
    raise(PyExc_TypeError, error);
  } catch (const CompileError& error) {
    const InProgress in_progress;
    const nb::handle type = import_from("serried._update", "CompileError");
    PyErr_SetObject(type.ptr(), type(as_text(error.what()), error.line, error.column).ptr());
  } catch (const ValueError& error) {
    raise(PyExc_ValueError, error);
  } catch (const MemoryError& error) {
    raise(PyExc_MemoryError, error);
  } catch (const RuntimeError& error) {
    raise(PyExc_RuntimeError, error);
  }
}

nb::str system_description() {
  std::string text;
  {
    const WithoutGil released;
    text = describe_system();
  }
  return as_text(text);
}

void load_nvrtc_from_wheels(int newest_major) {
  const nb::gil_scoped_acquire gil;
  import_from("serried._nvrtc", "load")(newest_major);
}

}  // namespace
}  // namespace serried::python

NB_MODULE(_core, module) {  // NOLINT
  using namespace serried;
  namespace nb = nanobind;
  nb::set_leak_warnings(false);  // a Batch that is alive at exit is no leak
  nb::register_exception_translator(python::translate_error);
  python::register_exit();
  cuda::set_nvrtc_loader(python::load_nvrtc_from_wheels);

  module.attr("__version__") = version();
  module.def("set_num_threads", set_num_threads, nb::arg("n"),
             "Sets how many CPU threads a call may use.");
  module.def("get_num_threads", get_num_threads,
             "How many CPU threads a call may use: by default, the least of the available "
             "cores, the cgroup's quota and OMP_NUM_THREADS.");
  module.def("describe_system", python::system_description, python::kDelaysExit);

  for (const auto define : python::Definitions::all()) define(module);
}
