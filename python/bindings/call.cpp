#include "bindings/call.h"

#include "base/checks.h"
#include "base/narrowed.h"
#include "bindings/exit.h"
#include "ops/copy/cast.h"
#include "ops/offsets/offsets.h"
#include "rows/cpu/spans.h"
#include "rows/layouts.h"
#include "runtime/cuda/transfer.h"

namespace serried::python {
namespace {

/// Scratch from the library's own allocator, so that the process keeps one pool of GPU memory.
class LibraryScratch final : public ScratchAllocator {
 public:
  LibraryScratch(const Library& library, Device device) : library_(library), device_(device) {}
  LibraryScratch(const LibraryScratch&) = delete;
  LibraryScratch& operator=(const LibraryScratch&) = delete;
  ~LibraryScratch() override {
    for (DLManagedTensorVersioned* tensor : exchanged_) tensor->deleter(tensor);
  }

  void* allocate(std::size_t bytes) override {
    auto size = static_cast<std::int64_t>(bytes);
    if (library_.exchange == nullptr) {
      const nb::gil_scoped_acquire gil;
      arrays_.push_back(new_array(library_, {DType::uint8, {size}}, device_));
      return import_array(arrays_.back(), "scratch").tensor.data;
    }
    DLTensor wanted{nullptr, {kDLCUDA, device_.index}, 1, {kDLUInt, 8, 1}, &size, nullptr, 0};
    DLManagedTensorVersioned* tensor = nullptr;
    std::string error;
    const auto set_error = [](void* into, const char* /*kind*/, const char* text) {
      *static_cast<std::string*>(into) = text;
    };
    if (library_.exchange->managed_tensor_allocator(&wanted, &tensor, &error, set_error) != 0) {
      fail<MemoryError>("no room for ", bytes,
                        " bytes of scratch: ", error.substr(0, error.find('\n')));
    }
    exchanged_.push_back(tensor);
    return tensor->dl_tensor.data;
  }

  // Everything goes back when the call ends, with the GIL held.
  void release(void* /*memory*/) noexcept override {}

 private:
  const Library& library_;
  Device device_;
  std::vector<DLManagedTensorVersioned*> exchanged_;
  std::vector<nb::object> arrays_;
};

void* current_stream(const Library& library, int device) {
  if (library.exchange == nullptr)
    return PyLong_AsVoidPtr(library.adapter.attr("stream")(device).ptr());
  void* stream = nullptr;
  if (library.exchange->current_work_stream(kDLCUDA, device, &stream) != 0)
    throw nb::python_error();
  return stream;
}

}  // namespace

void check_same_library(const Library& library, Label label, const Library& expected) {
  if (library.kind != expected.kind) {
    fail<TypeError>(label, " is a ", library.name(), " array among ", expected.name(),
                    " arrays; on a GPU, convert it with from_dlpack first");
  }
}

void Call::join(const Library& library, Device device, Label label) {
  if (library.kind == Library::Kind::torch && !std::exchange(has_met_torch_, true)) {
    check_not_traced(library, label);
    may_have_tangents_ = is_in_forward_mode(library);
  }
  if (library_ == nullptr) {
    library_ = &library;
    device_ = device;
  } else if (device.is_cuda() && device == device_) {
    check_same_library(library, label, *library_);
  }
}

void Call::use(std::shared_ptr<const StandIn> stand_in, Label label, bool written) {
  if (stand_in->tensor.device.is_cuda()) {
    check_device(stand_in->tensor.device, label, device_);
    run([&](const Context& context) {
      // CuPy would lend the copy's memory out again, while the graph still writes to it.
      if (library_->kind == Library::Kind::cupy && cuda::is_capturing(context))
        fail<TypeError>(label, " has dtype ", stand_in->original.dtype,
                        ", but in a CuPy capture must be int32 or int64");
      stand_in->read(context);
    });
  } else {
    const WithoutGil released;
    stand_in->read({});
  }
  stand_ins_.add(std::move(stand_in), label, written);
}

void Call::share_stand_in(nb::handle object, Array& array) {
  for (const auto& [given, stand_in] : copied_) {
    if (!given.is(object) || stand_in->tensor.dtype != array.tensor.dtype) continue;
    array.stand_in = stand_in;
    array.tensor = stand_in->tensor;
    return;
  }
  copied_.emplace_back(nb::borrow(object), array.stand_in);
}

Tensor Call::import_checked(nb::handle object, Label label, Access access) {
  Array array = import_array(object, label);
  if (array.requires_grad) check_grad_mode(label);
  join(*array.library, array.tensor.device, label);
  if (may_have_tangents_ && array.library->kind == Library::Kind::torch)
    check_no_tangent(*array.library, object, label);
  if (array.export_owner) hold(array.export_owner);
  if (array.wrapped) hold(array.wrapped);
  if (access == Access::write) {
    if (array.read_only) fail<ValueError>(label, " is read-only");
    if (array.library->kind == Library::Kind::torch)
      mark_written(*array.library, nb::make_tuple(object));
  }
  if (access == Access::read_as_indices) widen_indices(array);
  if (array.stand_in != nullptr) {
    share_stand_in(object, array);
    use(array.stand_in, label, access == Access::write);
  }
  return array.tensor;
}

Tensor Call::input(nb::handle object, Label label) {
  return import_checked(object, label, Access::read);
}

Tensor Call::indices(nb::handle object, Label label) {
  return import_checked(object, label, Access::read_as_indices);
}

Tensor Call::output(nb::handle object, Label label) {
  return import_checked(object, label, Access::write);
}

std::pair<nb::object, Tensor> Call::allocate(const TensorSpec& spec) {
  nb::object object = new_array(library(), spec, device_);
  Array array;
  import_array(object, "the result", array, Ask::nothing);
  if (array.export_owner) hold(array.export_owner);
  if (!device_.is_cuda()) ask_for_huge_pages(array.tensor);
  return {std::move(object), array.tensor};
}

std::optional<std::pair<nb::object, Tensor>> Call::allocate_for_slice(const TensorSpec& spec,
                                                                      const Input& model,
                                                                      Blank outside) {
  const auto* ragged = std::get_if<Ragged>(&model);
  if (ragged == nullptr || device_.is_cuda() || ragged->offsets.device.is_cuda())
    return std::nullopt;
  check_structure(*ragged);
  if (!cpu::is_slice(rows_of(*ragged))) return std::nullopt;
  nb::object object = new_blank_array(library(), spec, outside);
  const Tensor tensor = input(object, "the result");
  return std::pair(std::move(object), tensor);
}

std::pair<nb::object, Tensor> Call::allocate_indices(std::int64_t size) {
  return allocate({result_dtype(DType::int64), {size}});
}

std::pair<nb::object, Tensor> Call::place_indices(const Tensor& host) {
  auto placed = host.dtype == DType::int64 ? allocate_indices(host.shape[0])
                                           : allocate({host.dtype, host.shape});
  run([&](const Context& context) { ops::copy_host_indices(host, placed.second, context); });
  return placed;
}

Tensor Call::upload(const Tensor& host) {
  std::vector<std::byte> packed(host.size() * info(host.dtype).bytes);
  ops::cast(host, Tensor::contiguous(packed.data(), host.dtype, host.shape), {}, {});
  const auto [object, bytes] = allocate({DType::uint8, {std::ssize(packed)}});
  hold(object);
  void* data = bytes.data;
  run([&](const Context& context) { cuda::upload(context, data, packed.data(), packed.size()); });
  return Tensor::contiguous(data, host.dtype, host.shape, device_);
}

DType Call::result_dtype(DType wanted) const {
  return narrowed(wanted) != wanted && narrows_results() ? narrowed(wanted) : wanted;
}

bool Call::narrows_results() const {
  return library().kind == Library::Kind::jax &&
         !nb::cast<bool>(library().adapter.attr("has_x64")());
}

void Call::run(const std::function<void(const Context&)>& body) {
  check();
  Context context{device_};
  LibraryScratch scratch(library(), device_);
  const bool has_stream = device_.is_cuda() && library_->kind != Library::Kind::jax;
  if (has_stream) {
    context.stream = current_stream(*library_, device_.index);
    // PyTorch sets a captured graph's memory aside. CuPy would lend it out again.
    if (library_->kind == Library::Kind::torch || !cuda::is_capturing(context))
      context.scratch = &scratch;
  }
  {
    const WithoutGil released;
    body(context);
    stand_ins_.write_back();
    if (device_.is_cuda() && !has_stream) cuda::wait_for_stream(context);
  }
  for (const auto& [library, tensors] : written_tensors_) library->mark_written(tensors);
}

}  // namespace serried::python
