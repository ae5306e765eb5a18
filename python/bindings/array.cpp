#include "bindings/array.h"

#include <memory>
#include <optional>

#include "base/checks.h"

namespace serried::python {
namespace {

std::optional<DType> dtype_from_dlpack(DLDataType type) {
  const auto among = [&](std::initializer_list<DType> family) -> std::optional<DType> {
    for (const DType dtype : family) {
      if (8 * info(dtype).bytes == type.bits && type.lanes == 1) return dtype;
    }
    return std::nullopt;
  };
  switch (type.code) {
    case kDLFloat:
      return among({DType::float32, DType::float16, DType::float64});
    case kDLBfloat:
      return among({DType::bfloat16});
    case kDLInt:
      return among({DType::int64, DType::int32, DType::int16, DType::int8});
    case kDLUInt:
      return among({DType::uint8, DType::uint16, DType::uint32, DType::uint64});
    case kDLBool:
      return among({DType::boolean});
    case kDLFloat8_e4m3fn:
      return among({DType::float8_e4m3fn});
    case kDLFloat8_e5m2:
      return among({DType::float8_e5m2});
    case kDLComplex:
      return among({DType::complex64, DType::complex128});
    default:
      return std::nullopt;
  }
}

/// From a buffer's format, in the syntax of Python's struct module.
std::optional<DType> dtype_from_format(std::string_view format, Py_ssize_t bytes) {
  if (format.starts_with('=') || format.starts_with('<')) format.remove_prefix(1);
  const auto among = [&](std::string_view letters) {
    return format.size() == 1 && letters.find(format[0]) != std::string_view::npos;
  };
  const DLDataTypeCode code = among("efd")                       ? kDLFloat
                              : among("bhilq")                   ? kDLInt
                              : among("BHILQ")                   ? kDLUInt
                              : among("?")                       ? kDLBool
                              : format == "Zf" || format == "Zd" ? kDLComplex
                                                                 : kDLOpaqueHandle;
  return dtype_from_dlpack({static_cast<uint8_t>(code), static_cast<uint8_t>(8 * bytes), 1});
}

[[noreturn]] void refuse_dtype(nb::handle object, Label label) {
  fail<TypeError>(label, " has dtype ", str_of(object.attr("dtype")),
                  ", which serried does not support");
}

void check_rank(int rank, Label label) {
  if (rank > kMaxRank) fail<ValueError>(label, " has ", rank, " axes, but the limit is ", kMaxRank);
}

void read_dlpack(const DLTensor& from, nb::handle object, Label label, Tensor& tensor) {
  const std::optional<DType> dtype = dtype_from_dlpack(from.dtype);
  if (!dtype) refuse_dtype(object, label);
  check_rank(from.ndim, label);
  const DLDeviceType place = from.device.device_type;
  const bool gpu = place == kDLCUDA || place == kDLCUDAManaged;
  if (!gpu && place != kDLCPU && place != kDLCUDAHost) {
    fail<ValueError>(label, " is on ", str_of(object.attr("device")),
                     ", but must be on a CPU or a CUDA GPU");
  }
  tensor.data = static_cast<char*>(from.data) + from.byte_offset;
  tensor.dtype = *dtype;
  tensor.device = gpu ? Device::cuda(from.device.device_id) : Device::cpu();
  tensor.shape.assign({from.shape, static_cast<std::size_t>(from.ndim)});
  if (from.strides == nullptr) {
    tensor = Tensor::contiguous(tensor.data, tensor.dtype, tensor.shape, tensor.device);
  } else {
    tensor.strides.assign({from.strides, static_cast<std::size_t>(from.ndim)});
  }
}

void import_by_capsule(nb::handle object, Label label, Array& array) {
  array.export_owner = array.library->adapter.attr("to_dlpack")(object);
  const auto* managed =
      static_cast<DLManagedTensor*>(PyCapsule_GetPointer(array.export_owner.ptr(), "dltensor"));
  if (managed == nullptr) throw nb::python_error();
  read_dlpack(managed->dl_tensor, object, label, array.tensor);
  // CuPy divides a negative stride as if it were unsigned. Multiplying back wraps to the true one.
  const std::int64_t bytes = info(array.tensor.dtype).bytes;
  for (int axis = 0; axis < array.tensor.rank(); ++axis) {
    std::int64_t& stride = array.tensor.strides[axis];
    stride = static_cast<std::int64_t>(static_cast<std::uint64_t>(stride) * bytes) / bytes;
  }
  array.read_only = array.library->kind == Library::Kind::jax;
}

bool is_true(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result).is(Py_True);
}

bool requires_grad(const Library& torch, nb::handle object) {
  PyObject* getter = torch.requires_grad.ptr();
  const descrgetfunc get = Py_TYPE(getter)->tp_descr_get;  // null if a subclass made it a constant
  return is_true(get != nullptr ? get(getter, object.ptr(), object.type().ptr())
                                : Py_NewRef(getter));
}

bool is_grad_enabled() {
  static nb::handle ask;  // not guarded, for the reason in classes()
  if (!ask) ask = import_from("torch", "is_grad_enabled");
  return ask().is(Py_True);
}

[[noreturn]] void refuse_traced(Label label) {
  fail<NeedsPyTorch>(label, " is being traced by PyTorch, but this call needs its memory");
}

/// `array.tensor` has its strides in bytes.
void align(Array& array, Label label) {
  array.stand_in = StandIn::aligned(array.tensor, label);
  array.tensor = array.stand_in->tensor;
}

void import_torch(nb::handle object, Label label, Array& array, Ask ask) {
  static const nb::handle is_conj = intern("is_conj");
  if (array.library->is_traced) refuse_traced(label);
  if (const DLPackExchangeAPI* exchange = array.library->exchange) {
    DLTensor view;
    if (exchange->dltensor_from_py_object_no_sync(object.ptr(), &view) != 0)
      throw nb::python_error();
    read_dlpack(view, object, label, array.tensor);
  } else {
    import_by_capsule(object, label, array);
  }
  if (ask == Ask::nothing) return;
  // DLPack has no word for these, and would hand over other values than the tensor shows.
  if (is_true(PyObject_CallOneArg(array.library->is_neg.ptr(), object.ptr()))) {
    fail<ValueError>(label, " is a lazily negated view; call resolve_neg() on it first");
  }
  if (is_complex(array.tensor.dtype) &&
      is_true(PyObject_CallMethodNoArgs(object.ptr(), is_conj.ptr()))) {
    fail<ValueError>(label, " is a lazily conjugated view; call resolve_conj() on it first");
  }
  array.requires_grad = ask == Ask::all && requires_grad(*array.library, object);
}

void import_numpy(nb::handle object, Label label, Array& array) {
  Py_buffer buffer;
  std::optional<DType> dtype;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    // ml_dtypes' types have no format letter, but the rest of their buffer is there.
    PyErr_Clear();
    if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_STRIDED_RO) != 0) throw nb::python_error();
    dtype = dtype_named(str_of(object.attr("dtype")));
  } else {
    dtype = dtype_from_format(buffer.format, buffer.itemsize);
  }
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> release(&buffer, PyBuffer_Release);
  if (!dtype) {
    if (nb::cast<bool>(object.attr("dtype").attr("isnative"))) refuse_dtype(object, label);
    fail<TypeError>(label, " is byte-swapped; convert it with astype(dtype.newbyteorder())");
  }
  check_rank(buffer.ndim, label);
  Tensor& tensor = array.tensor;
  tensor.data = buffer.buf;
  tensor.dtype = *dtype;
  tensor.device = Device::cpu();
  tensor.shape.assign({buffer.shape, static_cast<std::size_t>(buffer.ndim)});
  tensor.strides.assign({buffer.strides, static_cast<std::size_t>(buffer.ndim)});
  array.read_only = buffer.readonly != 0;
  for (int axis = 0; axis < buffer.ndim; ++axis) {
    if (buffer.shape[axis] > 1 && buffer.strides[axis] % buffer.itemsize != 0)
      return align(array, label);
  }
  for (int axis = 0; axis < buffer.ndim; ++axis) tensor.strides[axis] /= buffer.itemsize;
}

[[noreturn]] void refuse_unreadable(const Library& library, nb::handle object, Label label,
                                    const nb::python_error& error) {
  const nb::object why = library.adapter.attr("why_unreadable")(object);
  if (!why.is_none()) fail<TypeError>(label, ' ', str_of(why));
  fail<TypeError>(label, " cannot be read as a plain strided array: ", reason(error));
}

void import_plain(nb::handle object, Label label, Array& array, Ask ask) {
  try {
    switch (array.library->kind) {
      case Library::Kind::numpy:
        return import_numpy(object, label, array);
      case Library::Kind::torch:
        return import_torch(object, label, array, ask);
      default:
        if (array.library->is_traced)
          fail<NeedsJax>(label, " is being traced by JAX, but this call needs its memory");
        return import_by_capsule(object, label, array);
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    refuse_unreadable(*array.library, object, label, error);
  }
}

}  // namespace

nb::object unwrapped(nb::handle object, Label label) {
  const Library* library = find_library(object);
  if (library == nullptr || !library->may_wrap) return nb::borrow(object);
  try {
    return library->adapter.attr("plain")(object);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    refuse_unreadable(*library, object, label, error);
  }
}

void import_array(nb::handle object, Label label, Array& array, Ask ask) {
  array.library = &library_of(object, label);
  array.read_only = array.requires_grad = false;
  array.stand_in = nullptr;
  array.wrapped.reset();
  if (array.library->may_wrap) {
    if (nb::object inner = unwrapped(object, label); !inner.is(object)) {
      object = array.wrapped = std::move(inner);
      array.library = &library_of(object, label);
    }
  }
  import_plain(object, label, array, ask);
  // What is inside may be a copy, and its wrapper would not know of a write.
  if (array.wrapped) array.read_only = true;
  Tensor& tensor = array.tensor;
  if (is_aligned(tensor) || tensor.device.is_cuda() || tensor.size() == 0) return;
  for (int axis = 0; axis < tensor.rank(); ++axis) tensor.strides[axis] *= info(tensor.dtype).bytes;
  align(array, label);
}

void widen_indices(Array& array) {
  if (!is_integer(array.tensor.dtype) || is_index_dtype(array.tensor.dtype)) return;
  array.stand_in = StandIn::widened(array.tensor, *array.library, array.stand_in);
  array.tensor = array.stand_in->tensor;
}

void check_not_traced(const Library& torch, Label label) {
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(torch.tracer_signs.ptr()); ++i) {
    const nb::object sign =
        nb::steal(PyObject_CallNoArgs(PyTuple_GET_ITEM(torch.tracer_signs.ptr(), i)));
    if (!sign) throw nb::python_error();
    if (PyObject_IsTrue(sign.ptr()) == 0) continue;
    if (nb::cast<bool>(torch.adapter.attr("is_jit_tracing")()))
      fail<RuntimeError>(
          "torch.jit.trace cannot record this call; use torch.export or torch.compile");
    if (nb::cast<bool>(torch.adapter.attr("is_tracing")())) refuse_traced(label);
    return;
  }
}

bool may_require_grad(const nb::tuple& arrays) {
  const Library* first = arrays.empty() ? nullptr : find_library(arrays[0]);
  if (first == nullptr || !first->any_requires_grad) return true;
  return is_true(PyObject_Call(first->any_requires_grad.ptr(), arrays.ptr(), nullptr));
}

bool wants_gradient(nb::handle object) {
  const Library* library = find_library(object);
  return library != nullptr && library->kind == Library::Kind::torch &&
         requires_grad(*library, object) && is_grad_enabled();
}

bool is_in_forward_mode(const Library& torch) {
  static const nb::handle level = intern("_current_level");
  return nb::cast<int>(torch.forward_ad.attr(level)) >= 0;
}

void check_no_tangent(const Library& torch, nb::handle object, Label label) {
  if (nb::cast<bool>(torch.adapter.attr("has_tangent")(object)))
    fail<RuntimeError>(label, " has a tangent, but there are no forward-mode derivatives");
}

void check_grad_mode(Label label) {
  if (is_grad_enabled()) {
    fail<NeedsPyTorch>(
        label,
        " requires grad, but this call records no gradient; detach it, or use torch.no_grad()");
  }
}

std::optional<DType> dtype_named(std::string_view name) {
  for (int index = 0; index < kDTypeCount; ++index) {
    if (name == info(DType(index)).name) return DType(index);
  }
  return std::nullopt;
}

DType parse_dtype(nb::handle object, Label label) {
  if (find_library(object) != nullptr) return import_array(object, label).tensor.dtype;
  static nb::handle name_of;  // not guarded, for the reason in classes()
  if (!name_of) name_of = import_from("serried._libraries", "dtype_name");
  std::optional<DType> dtype;
  if (PyUnicode_CheckExact(object.ptr()) != 0) dtype = dtype_named(str_of(object));
  if (!dtype) dtype = dtype_named(str_of(name_of(object)));
  if (!dtype)
    fail<TypeError>(label, " is ", repr_of(object), ", which is no dtype that serried supports");
  return *dtype;
}

}  // namespace serried::python
