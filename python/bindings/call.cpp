#include "bindings/call.h"

#include <map>
#include <tuple>

#include "core/narrowed.h"
#include "cuda/transfer.h"
#include "ops/rows.h"

namespace serried::python {
namespace {

nb::object new_array(const Library& library, const TensorSpec& spec, Device device) {
  static auto& allocators = *new std::map<std::tuple<Library::Kind, DType, int>, nb::handle>;
  const int index = device.is_cuda() ? device.index : -1;
  nb::handle& allocator = allocators[{library.kind, spec.dtype, index}];
  if (!allocator)
    allocator = library.adapter.attr("allocator")(info(spec.dtype).name, index).release();
  try {
    return allocator(as_tuple(spec.shape));
  } catch (const nb::python_error& error) {
    // On the CPU, PyTorch has no special type for it.
    const bool on_host = !device.is_cuda() && error.matches(PyExc_RuntimeError);
    if (on_host || error.matches(library.adapter.attr("out_of_memory")))
      fail<MemoryError>(reason(error));
    throw;
  }
}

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
  if (library_ == nullptr) {
    library_ = &library;
    device_ = device;
  } else if (device.is_cuda() && device == device_) {
    check_same_library(library, label, *library_);
  }
}

Array Call::import_checked(nb::handle object, Label label) {
  Array array = import_array(object, label);
  if (array.requires_grad) check_grad_mode(label);
  if (is_in_forward_mode(*array.library)) check_no_tangent(*array.library, object, label);
  join(*array.library, array.tensor.device, label);
  if (array.export_owner) hold(array.export_owner);
  return array;
}

Tensor Call::input(nb::handle object, Label label) { return import_checked(object, label).tensor; }

Tensor Call::output(nb::handle object, Label label) {
  const Array array = import_checked(object, label);
  if (array.read_only) fail<ValueError>(label, " is read-only");
  if (array.library->kind == Library::Kind::torch) mark_written(*array.library, object);
  return array.tensor;
}

std::pair<nb::object, Tensor> Call::allocate(const TensorSpec& spec) {
  nb::object object = new_array(library(), spec, device_);
  const Tensor tensor = input(object, "the result");
  return {std::move(object), tensor};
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

DType Call::result_dtype(DType wanted) const {
  return narrowed(wanted) != wanted && narrows_results() ? narrowed(wanted) : wanted;
}

bool Call::narrows_results() const {
  return library().kind == Library::Kind::jax &&
         !nb::cast<bool>(library().adapter.attr("has_x64")());
}

void Call::run(const std::function<void(const Context&)>& body) {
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
    const nb::gil_scoped_release released;
    body(context);
    if (device_.is_cuda() && !has_stream) cuda::wait_for_stream(context);
  }
  static const nb::handle mark = intern("mark_written");
  for (const auto& [library, tensors] : written_tensors_) library->adapter.attr(mark)(tensors);
}

}  // namespace serried::python
