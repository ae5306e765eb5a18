#include "bindings/batch.h"

#include "bindings/call.h"
#include "bindings/classes.h"
#include "bindings/definitions.h"
#include "bindings/exit.h"

namespace serried::python {

Batch import_members(const nb::tuple& members, const char* name, bool has_gaps, Holding& holding) {
  holding.keep(members, 0);
  auto table = std::make_shared<BatchTable>(name, members.size());
  const std::string_view members_name = name;
  Array array;
  Ask ask = may_require_grad(members) ? Ask::all : Ask::all_but_grad;
  for (const nb::handle member : members) {
    if (has_gaps && member.is_none()) {
      table->skip();
      continue;
    }
    const Label label(members_name, table->size());
    import_array(member, label, array, ask);
    if (array.requires_grad) ask = Ask::all_but_grad;  // only the first is named
    table->add(array.tensor);
    holding.add(member, array, label);
  }
  table->seal();
  return Batch(std::move(table));
}

ImportedBatch import_batch(nb::handle arrays, const char* name, Hold hold, Role role) {
  Holding holding(hold, !is_input(role), "the Batch was built; build a new one");
  Batch batch = import_members(frozen(arrays), name, role == Role::parts, holding);
  return {std::move(batch), std::move(holding)};
}

namespace {

/// Shared with the memo of the Batch that it was made for.
struct SharedLayout {
  std::shared_ptr<const PackedLayout> layout;
};

/// Where tensor i starts and ends in the buffer, and its shape.
nb::tuple place_in_buffer(const SharedLayout& shared, std::int64_t i) {
  const PackedLayout& layout = *shared.layout;
  const std::int64_t start = layout.start(i);
  return nb::make_tuple(start, start + layout.table().length(i), as_tuple(layout.table().shape(i)));
}

ImportedBatch import_packed(const SharedLayout& shared, nb::handle buffer) {
  ImportedBatch imported =
      import_batch(nb::make_tuple(buffer), "tensors", Hold::storage, Role::output);
  imported.batch = shared.layout->in(imported.batch[0]);
  if (imported.batch.size() == 0) imported.holding.forget_library();
  return imported;
}

/// None for tensors that are being traced, which have no memory to describe.
nb::object describe_batch(nb::handle arrays) {
  try {
    return nb::cast(as_operator(
        "Batch", [&] { return import_batch(arrays, "tensors", Hold::storage, Role::output); }));
  } catch (const NeedsPlugin&) {
    return nb::none();
  }
}

bool holds_dtype(const ImportedBatch& imported, nb::handle dtype) {
  return std::ranges::count(imported.batch.table().groups(), parse_dtype(dtype, "dtype"),
                            &BatchTable::Group::dtype) > 0;
}

nb::object batch_lengths(const ImportedBatch& imported) {
  const BatchTable& table = imported.batch.table();
  std::vector<std::int64_t> lengths(table.size());
  for (std::int64_t i = 0; i < table.size(); ++i) lengths[i] = table.length(i);
  Call call;
  const Library* library = imported.holding.library();
  call.join(library != nullptr ? *library : numpy_library(), table.device(), "tensors");
  return call.place_indices(Tensor::contiguous(lengths.data(), DType::int64, {table.size()})).first;
}

}  // namespace

nb::object packed_batch(nb::handle buffer, std::shared_ptr<const PackedLayout> layout) {
  return classes().batch.attr("_packed")(buffer, SharedLayout{std::move(layout)});
}

const Definitions kDefinitions([](nb::module_& module) {
  nb::class_<SharedLayout>(module, "PackedLayout")
      .def("__len__", [](const SharedLayout& shared) { return shared.layout->table().size(); })
      .def("place", place_in_buffer)
      .def("import_batch", import_packed, kDelaysExit);
  nb::class_<ImportedBatch>(module, "ImportedBatch")
      .def("lengths", batch_lengths, kDelaysExit)
      .def("holds", holds_dtype);
  module.def("import_batch", describe_batch, kDelaysExit);
});

}  // namespace serried::python
