// What an optimizer does for each parameter at every step. Nothing here keeps a tensor alive, so a
// model or a state that is moved to the host frees its memory.
#include <nanobind/stl/string.h>

#include "bindings/batch.h"
#include "bindings/definitions.h"
#include "bindings/exit.h"
#include "rows/batch_table.h"

namespace serried::python {
namespace {

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// For each device: the parameters that have a gradient, those gradients, and whether any of them
/// may wrap another tensor.
nb::list with_gradients(nb::handle parameters) {
  static const nb::handle grad = intern("grad");
  static const nb::handle get_device = intern("get_device");
  struct Found {
    std::int64_t device;
    nb::list weights{};
    nb::list gradients{};
    bool may_wrap = false;
  };
  std::vector<Found> by_device;
  for (const nb::handle weight : frozen(parameters)) {
    const nb::object gradient = checked(PyObject_GetAttr(weight.ptr(), grad.ptr()));
    if (gradient.is_none()) continue;
    const auto device =
        nb::cast<std::int64_t>(checked(PyObject_CallMethodNoArgs(weight.ptr(), get_device.ptr())));
    auto own = std::ranges::find(by_device, device, &Found::device);
    if (own == by_device.end()) own = by_device.insert(own, {device});
    own->weights.append(weight);
    own->gradients.append(gradient);
    own->may_wrap |=
        library_of(weight, "a parameter").may_wrap || library_of(gradient, "a gradient").may_wrap;
  }
  nb::list parts;
  for (const Found& own : by_device)
    parts.append(nb::make_tuple(own.weights, own.gradients, own.may_wrap));
  return parts;
}

/// Null if there is no such entry, or no dict.
nb::handle entry_of(nb::handle dict, nb::handle key) {
  if (!dict || PyDict_Check(dict.ptr()) == 0) return {};
  PyObject* entry = PyDict_GetItemWithError(dict.ptr(), key.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return entry;
}

/// For each of the names, that entry of every weight's state. None if one is missing.
nb::object gather_states(const nb::list& weights, nb::handle states, const nb::tuple& names) {
  std::vector<nb::list> columns(names.size());
  for (const nb::handle weight : weights) {
    const nb::handle state = entry_of(states, weight);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const nb::handle entry = entry_of(state, PyTuple_GET_ITEM(names.ptr(), i));
      if (!entry) return nb::none();
      columns[i].append(entry);
    }
  }
  nb::list all;
  for (const nb::list& column : columns) all.append(column);
  return all;
}

/// Describes a list of PyTorch's tensors for one call, and is quick if they lie as the last did.
/// Grad mode must be off.
class ListReader {
 public:
  ListReader(std::string name, bool is_written) : name_(std::move(name)), is_written_(is_written) {}

  ImportedBatch read(nb::handle listed) {
    const nb::tuple members = frozen(listed);
    if (auto imported = as_known(members)) return *std::move(imported);
    ImportedBatch imported = as_operator("Update", [&] {
      return import_batch(members, name_.c_str(), Hold::arrays,
                          is_written_ ? Role::output : Role::input);
    });
    known_ = imported.batch;
    return imported;
  }

 private:
  [[nodiscard]] std::optional<ImportedBatch> as_known(const nb::tuple& members) const {
    if (!known_ || known_->size() != members.size()) return std::nullopt;
    // A copy, as asking PyTorch may let another thread in.
    std::optional<ImportedBatch> imported({*known_, Holding(Hold::arrays, is_written_, "")});
    const BatchTable& table = imported->batch.table();
    imported->holding.keep(members, 0);
    const bool are_same = as_operator("Update", [&] {
      Array array;
      for (std::int64_t i = 0; const nb::handle member : members) {
        const Label label(name_, i++);
        import_array(member, label, array, is_written_ ? Ask::nothing : Ask::all_but_grad);
        if (array.wrapped || array.stand_in != nullptr ||
            !table.has_member(label.position, array.tensor))
          return false;
        imported->holding.add(member, array, label);
      }
      return true;
    });
    if (!are_same) imported.reset();
    return imported;
  }

  std::string name_;
  bool is_written_;
  std::optional<Batch> known_;
};

const Definitions kDefinitions([](nb::module_& module) {
  module.def("with_gradients", with_gradients);
  module.def("gather_states", gather_states);
  nb::class_<ListReader>(module, "ListReader")
      .def(nb::init<std::string, bool>())
      .def("read", &ListReader::read, kDelaysExit);
});

}  // namespace
}  // namespace serried::python
