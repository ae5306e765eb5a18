#include "bindings/batch.h"

#include "bindings/bindings.h"
#include "bindings/call.h"

namespace serried::python {

namespace {

void* data_of(nb::handle storage) {
  static const nb::handle data_ptr = intern("data_ptr");
  return PyLong_AsVoidPtr(storage.attr(data_ptr)().ptr());
}

}  // namespace

void ImportedBatch::check_in_place(const char* name) const {
  for (const HostStorage& held : host_storages) {
    if (data_of(held.storage) != held.data) {
      fail<ValueError>("the memory of ", Label(name, held.member),
                       " has moved since the Batch was built; build a new one");
    }
  }
}

ImportedBatch import_batch(nb::handle arrays, const char* name, Hold hold, Role role) {
  static const nb::handle base_of = intern("_base");
  static const nb::handle untyped_storage = intern("untyped_storage");
  // A tuple, as another thread could change a list while the GIL is released.
  const auto members = nb::steal<nb::tuple>(PySequence_Tuple(arrays.ptr()));
  if (!members.is_valid()) throw nb::python_error();
  nb::list owners;
  owners.append(members);

  auto table = std::make_shared<BatchTable>(name, members.size());
  const Library* library = nullptr;
  std::int64_t first_with_grad = -1;
  std::int64_t first_read_only = -1;
  nb::list versioned;
  nb::object last_base = nb::none();
  std::vector<ImportedBatch::HostStorage> host_storages;
  Array array;
  for (const nb::handle member : members) {
    if (role == Role::parts && member.is_none()) {
      table->skip();
      continue;
    }
    const Label label(name, table->size());
    import_array(member, label, array);
    table->add(array.tensor);
    if (library == nullptr) library = array.library;
    if (array.tensor.device.is_cuda()) check_same_library(*array.library, label, *library);
    if (array.requires_grad && first_with_grad < 0) first_with_grad = label.position;
    if (array.export_owner) owners.append(std::exchange(array.export_owner, {}));
    if (array.read_only && first_read_only < 0) first_read_only = label.position;
    if (array.library->kind != Library::Kind::torch) continue;
    if (hold == Hold::arrays) {
      if (role != Role::input) versioned.append(member);
      continue;
    }
    // Marking costs as much as asking for the base does, so only a Batch gains by asking.
    const nb::object base = member.attr(base_of);
    if (base.is_none() || !base.is(last_base)) versioned.append(member);
    last_base = base;
    const nb::object storage = member.attr(untyped_storage)();
    owners.append(storage);
    if (!array.tensor.device.is_cuda())
      host_storages.push_back({label.position, storage, data_of(storage)});
  }
  table->seal();
  return {Batch(std::move(table)), library,           first_with_grad,
          first_read_only,         std::move(owners), std::move(versioned),
          std::move(host_storages)};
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
  if (imported.batch.size() == 0) imported.library = nullptr;
  return imported;
}

nb::object batch_lengths(const ImportedBatch& imported) {
  const BatchTable& table = imported.batch.table();
  std::vector<std::int64_t> lengths(table.size());
  for (std::int64_t i = 0; i < table.size(); ++i) lengths[i] = table.length(i);
  Call call;
  call.join(imported.library != nullptr ? *imported.library : numpy_library(), table.device(),
            "tensors");
  return call.place_indices(Tensor::contiguous(lengths.data(), DType::int64, {table.size()})).first;
}

}  // namespace

nb::object packed_batch(nb::handle buffer, std::shared_ptr<const PackedLayout> layout) {
  return nb::make_tuple(buffer, SharedLayout{std::move(layout)});
}

void bind_batch(nb::module_& module) {
  nb::class_<SharedLayout>(module, "PackedLayout")
      .def("__len__", [](const SharedLayout& shared) { return shared.layout->table().size(); })
      .def("place", place_in_buffer)
      .def("import_batch", import_packed);
  nb::class_<ImportedBatch>(module, "ImportedBatch").def("lengths", batch_lengths);
  module.def("import_batch", [](nb::handle arrays) {
    return as_operator(
        "Batch", [&] { return import_batch(arrays, "tensors", Hold::storage, Role::output); });
  });
}

}  // namespace serried::python
