#include "bindings/batch.h"

#include "bindings/bindings.h"
#include "bindings/call.h"
#include "core/batch_table.h"

namespace serried::python {

namespace {

void* data_of(nb::handle storage) {
  static const nb::handle data_ptr = intern("data_ptr");
  return PyLong_AsVoidPtr(storage.attr(data_ptr)().ptr());
}

}  // namespace

void ImportedBatch::check_in_place() const {
  for (const HostStorage& held : host_storages) {
    if (data_of(held.storage) != held.data) {
      fail<ValueError>("the memory of ", Label("x", held.member),
                       " has moved since the Batch was built; build a new one");
    }
  }
}

ImportedBatch import_batch(nb::handle arrays, const char* name, Hold hold) {
  static const nb::handle untyped_storage = intern("untyped_storage");
  // A tuple, as another thread could change a list while the GIL is released.
  const auto members = nb::steal<nb::tuple>(PySequence_Tuple(arrays.ptr()));
  if (!members.is_valid()) throw nb::python_error();
  nb::list owners;
  owners.append(members);

  auto table = std::make_shared<BatchTable>(name, members.size());
  const Library* library = nullptr;
  std::int64_t first_with_grad = -1;
  std::vector<ImportedBatch::HostStorage> host_storages;
  Array array;
  for (const nb::handle member : members) {
    const Label label(name, table->size());
    import_array(member, label, array);
    table->add(array.tensor);
    if (library == nullptr) library = array.library;
    if (array.tensor.device.is_cuda()) check_same_library(*array.library, label, *library);
    if (array.requires_grad && first_with_grad < 0) first_with_grad = label.position;
    if (array.export_owner) owners.append(std::exchange(array.export_owner, {}));
    if (hold == Hold::storage && array.library->kind == Library::Kind::torch) {
      const nb::object storage = member.attr(untyped_storage)();
      owners.append(storage);
      if (!array.tensor.device.is_cuda())
        host_storages.push_back({label.position, storage, data_of(storage)});
    }
  }
  table->seal();
  return {Batch(std::move(table)), library, first_with_grad, std::move(owners),
          std::move(host_storages)};
}

namespace {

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

void bind_batch(nb::module_& module) {
  nb::class_<ImportedBatch>(module, "ImportedBatch").def("lengths", batch_lengths);
  module.def("import_batch", [](nb::handle arrays) {
    return as_operator("Batch", [&] { return import_batch(arrays, "tensors", Hold::storage); });
  });
}

}  // namespace serried::python
