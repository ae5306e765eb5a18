#include "bindings/library.h"

#include <optional>
#include <unordered_map>

namespace serried::python {
namespace {

const DLPackExchangeAPI* exchange_api(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* api = static_cast<const DLPackExchangeAPI*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  return api->header.version.major == DLPACK_MAJOR_VERSION ? api : nullptr;
}

/// The GIL guards the table. A type in it is kept alive, so that its address is never reused.
const Library* library_of_type(nb::handle type) {
  static auto& known = *new std::unordered_map<PyObject*, std::optional<Library>>;
  auto found = known.find(type.ptr());
  if (found == known.end()) {
    nb::object adapter = import_from("serried._libraries", "library_of_type")(type);
    std::optional<Library> library;
    if (!adapter.is_none()) {
      const auto kind = static_cast<Library::Kind>(nb::cast<int>(adapter.attr("kind")));
      library = {kind, adapter.release(), nullptr, {}, {}, {}};
      library->may_wrap = nb::cast<bool>(library->adapter.attr("may_wrap")(type));
      library->is_traced = nb::cast<bool>(library->adapter.attr("traces_with")(type));
      if (kind == Library::Kind::torch) {
        library->tracer_signs = nb::getattr(library->adapter, "tracer_signs").release();
        library->mark_written = nb::getattr(library->adapter, "mark_written").release();
        library->current_gpu = nb::getattr(library->adapter, "current_gpu").release();
        library->any_requires_grad = nb::getattr(library->adapter, "any_requires_grad").release();
        library->exchange = exchange_api(type);
        library->is_neg = nb::getattr(type, "is_neg").release();
        library->requires_grad = nb::getattr(type, "requires_grad").release();
        library->forward_ad = nb::getattr(library->adapter, "forward_ad").release();
      }
    }
    found = known.try_emplace(type.inc_ref().ptr(), library).first;
  }
  const std::optional<Library>& library = found->second;
  return library ? &*library : nullptr;
}

}  // namespace

std::string Library::name() const { return str_of(adapter.attr("name")); }

const Library* find_library(nb::handle object) {
  static std::pair<PyObject*, const Library*> last;  // a list's members are mostly of one type
  const nb::handle type = object.type();
  if (type.ptr() != last.first) last = {type.ptr(), library_of_type(type)};
  return last.second;
}

const Library& library_of(nb::handle object, Label label) {
  const Library* library = find_library(object);
  if (library == nullptr) {
    fail<TypeError>(label, " has type ", type_of(object),
                    ", but must be a NumPy, PyTorch, CuPy or JAX array");
  }
  return *library;
}

const Library& numpy_library() { return *library_of_type(import_from("numpy", "ndarray")); }

nb::handle import_from(const char* module, const char* name) {
  return nb::getattr(nb::module_::import_(module), name).release();
}

nb::object as_tuple(std::span<const std::int64_t> shape) {
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(shape)));
  for (Py_ssize_t axis = 0; axis < std::ssize(shape); ++axis) {
    PyTuple_SET_ITEM(tuple.ptr(), axis, PyLong_FromLong(shape[axis]));
  }
  return tuple;
}

nb::str as_text(std::string_view bytes) {
  return nb::steal<nb::str>(
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size follows
      PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

std::string str_of(nb::handle object) {
  const nb::str text(object);
  if (const char* encoded = text.c_str()) return encoded;
  PyErr_Clear();  // it has a lone surrogate
  return nb::bytes(text.attr("encode")("utf-8", "backslashreplace")).c_str();
}

std::string repr_of(nb::handle object) { return str_of(nb::repr(object)); }

std::string type_of(nb::handle object) { return nb::inst_name(object).c_str(); }

std::string reason(const nb::python_error& error) {
  const std::string text = str_of(error.value());
  return text.substr(0, text.find('\n'));
}

}  // namespace serried::python
