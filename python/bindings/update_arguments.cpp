#include "bindings/update_arguments.h"

#include "bindings/arguments.h"
#include "bindings/batch.h"
#include "bindings/classes.h"

namespace serried::python {
namespace {

constexpr const char* kJobHolder = "it was bound; bind it again";

bool is_number(nb::handle object) {
  return PyFloat_Check(object.ptr()) != 0 || PyLong_Check(object.ptr()) != 0 ||
         is_a(object, classes().numpy_scalar);
}

// NOLINTBEGIN(misc-no-recursion): an Only holds one other binding
class BindingReader {
 public:
  BindingReader(Hold hold, bool written, bool is_param)
      : elements(std::make_shared<Holding>(hold, written, kJobHolder)),
        hold_(hold),
        is_param_(is_param) {}

  Binding read(nb::handle object, Label label) {
    const Classes& known = classes();
    if (object.is_none()) return {};
    if (is_number(object) && (is_param_ || find_library(object) == nullptr))
      return read_scalar(object, label);
    if (find_library(object) != nullptr) return tensor(object, label, *elements);
    const auto with_indices = [&](nb::handle own, nb::handle others, bool are_rows = true) {
      const Tensor first = tensor(own, label, *elements);
      return std::pair(first, index_tensor(others, label, are_rows));
    };
    if (is_a(object, known.ragged)) {
      const auto [values, offsets] =
          with_indices(object.attr(known.values), object.attr(known.offsets));
      return Ragged{values, offsets};
    }
    if (is_a(object, known.padded)) {
      const auto [data, lengths] =
          with_indices(object.attr(known.data), object.attr(known.lengths));
      return Padded{data, lengths};
    }
    if (is_a(object, known.slot)) {
      if (find_library(object.attr("index")) == nullptr) {
        fail<TypeError>(label, ".index has type ", type_of(object.attr("index")),
                        ", but must be a tensor; for a fixed slot, slice the ring");
      }
      const auto [ring, index] = with_indices(object.attr("ring"), object.attr("index"), false);
      return Slot{ring, index, read_integer(object.attr("axis"), "the slot's axis")};
    }
    if (is_a(object, known.per_row)) return PerRow{tensor(object.attr("values"), label, *elements)};
    if (is_a(object, known.only)) return read_only(object, label);
    if (is_a(object, known.lookup)) {
      fail<TypeError>(label, " is a Lookup, which only a direct call can take, to read a copy; ",
                      "pass its to_ragged()");
    }
    fail<TypeError>(label, " has type ", type_of(object), ", but must be ",
                    is_param_ ? "a number or a 0-d tensor"
                              : "an array, a Ragged, a Padded, a slot, a per_row or an only",
                    label.position < 0 ? ", or a list of them" : "");
  }

  std::shared_ptr<Holding> elements;
  std::shared_ptr<Holding> indices;

 private:
  Only read_only(nb::handle object, Label label) {
    Only only;
    std::visit(
        [&]<class Kind>(const Kind& x) {
          if constexpr (std::is_convertible_v<Kind, decltype(only.x)>)
            only.x = x;
          else
            fail<TypeError>(label, ".x has type ", type_of(object.attr("x")),
                            ", but must be an array, a Ragged, a Padded or a per_row");
        },
        read(object.attr("x"), label));
    const nb::object rows = object.attr("rows");
    if (find_library(rows) == nullptr)
      fail<TypeError>(label, ".rows has type ", type_of(rows), ", but must be an array or a list");
    only.rows = index_tensor(rows, label, true);
    return only;
  }

  Tensor index_tensor(nb::handle object, Label label, bool are_rows) {
    if (indices == nullptr) indices = std::make_shared<Holding>(hold_, false, kJobHolder);
    Array array = import_array(object, label);
    if (are_rows) widen_indices(array);
    // On the host, binding compares the rows of the operands.
    if (array.stand_in != nullptr && !array.tensor.device.is_cuda()) array.stand_in->read({});
    return held(object, array, label, *indices);
  }

  static Tensor tensor(nb::handle object, Label label, Holding& holding) {
    Array array = import_array(object, label);
    return held(object, array, label, holding);
  }

  static Tensor held(nb::handle object, Array& array, Label label, Holding& holding) {
    holding.keep(object, label.position);
    holding.add(object, array, label);
    return array.tensor;
  }

  Hold hold_;
  bool is_param_;
};
// NOLINTEND(misc-no-recursion)

Argument read_list(const nb::tuple& entries, const char* name, bool is_param,
                   BindingReader& reader) {
  const auto all = [&](auto holds) {
    return std::all_of(entries.begin(), entries.end(), holds);  // NOLINT(*-use-ranges)
  };
  if (is_param && all(is_number)) {
    std::vector<Scalar> numbers;
    for (const nb::handle entry : entries)
      numbers.push_back(read_scalar(entry, {name, std::ssize(numbers)}));
    return numbers;
  }
  if (!is_param &&
      all([](nb::handle entry) { return entry.is_none() || find_library(entry) != nullptr; }))
    return import_members(entries, name, true, *reader.elements);
  std::vector<Binding> bindings;
  for (const nb::handle entry : entries)
    bindings.push_back(reader.read(entry, {name, std::ssize(bindings)}));
  return bindings;
}

}  // namespace

Argument HeldArguments::read_argument(nb::handle object, int name, Hold hold) {
  const update::Name& described = definition_->names[name];
  const bool is_param = described.kind == update::Name::Kind::param;
  if (is_param && is_number(object)) {
    held_[name] = {};
    return Binding(read_scalar(object, described.text.c_str()));
  }
  const nb::object owner =
      nb::isinstance<ImportedBatch>(object) ? nb::borrow(object) : described_batch(object);
  if (!owner.is_none()) {
    const auto& imported = nb::cast<const ImportedBatch&>(owner);
    held_[name] = {{&imported.holding, [owner](const Holding*) {}}, nullptr};
    return imported.batch;
  }

  const Library* library = find_library(object);
  // A NumPy vector cannot be read from a GPU, but it is a sequence of numbers.
  const bool host_numbers = is_param && library != nullptr &&
                            library->kind == Library::Kind::numpy && is_on_gpu() &&
                            import_array(object, described.text.c_str()).tensor.rank() == 1;
  BindingReader reader(hold, described.is_output(), is_param);
  Argument argument = host_numbers || (library == nullptr && is_listing(object, true))
                          ? read_list(frozen(object), described.text.c_str(), is_param, reader)
                          : Argument(reader.read(object, described.text.c_str()));
  held_[name] = {reader.elements, reader.indices};
  return argument;
}

bool HeldArguments::is_on_gpu() const {
  return held_[0].elements != nullptr && held_[0].elements->device().is_cuda();
}

Arguments HeldArguments::read(const nb::dict& keywords, Hold hold) {
  // In the order of the names, as params depend on where the operands are.
  std::vector<nb::handle> objects(held_.size());
  Arguments arguments;
  for (const auto& [key, object] : keywords) {
    const std::string text = str_of(key);
    const int name = definition_->find(text);
    if (name < 0)
      arguments[text] = {};  // refused with the others that are wrong
    else
      objects[name] = object;
  }
  for (int name = 0; name < std::ssize(objects); ++name) {
    if (objects[name])
      arguments[definition_->names[name].text] = read_argument(objects[name], name, hold);
  }
  return arguments;
}

void HeldArguments::check_writable() const {
  for (std::size_t i = 0; i < held_.size(); ++i) {
    const update::Name& name = definition_->names[i];
    if (held_[i].elements != nullptr && name.is_output())
      held_[i].elements->check_writable(name.text);
  }
}

void HeldArguments::join(Call& call) const {
  for (std::size_t i = 0; i < held_.size(); ++i) {
    const update::Name& name = definition_->names[i];
    if (held_[i].elements != nullptr) held_[i].elements->join(call, name.text, name.is_output());
    if (held_[i].indices != nullptr) held_[i].indices->join(call, name.text, false);
  }
}

}  // namespace serried::python
