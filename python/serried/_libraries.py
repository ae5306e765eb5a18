"""What serried needs from each array library. None is imported before one of its arrays arrives."""

import functools
import importlib
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, MappingView, Set
from contextvars import ContextVar
from types import ModuleType
from typing import Any, ClassVar, TypeAlias
from typing import Any as Array

import numpy as np

from serried._versions import is_older, require

# A NumPy, PyTorch, CuPy or JAX array. An input may be a pandas or Polars column too. As an alias of
# Any, mypy would let it pick an operator's first overload, and call the result a Ragged.
__all__ = ["Array"]

DTypeLike: TypeAlias = Any
"""A dtype's name, or any of those libraries' dtype objects."""

Shape: TypeAlias = tuple[int, ...]

HOST = -1
"""The CPU, where a GPU's index is expected."""


class Library:
    """The bindings call these methods. `kind` numbers the libraries as bindings/library.h does."""

    kind: ClassVar[int]
    name: ClassVar[str]
    oldest: ClassVar[str] = "0"
    out_of_memory: type[BaseException] = MemoryError

    def __init__(self, module: ModuleType) -> None:
        require(module, self.oldest, f"a call on {self.name} arrays")
        self.module = module

    def allocator(self, dtype: str, device: int) -> Callable[[Shape], Array]:
        """Makes new contiguous arrays. The bindings keep it."""
        raise NotImplementedError

    def quick_allocator(self, dtype: str, device: int) -> tuple[Callable[..., Array], Any] | None:
        """A function of shape, strides and dtype, and that dtype. It uses the current GPU."""
        return None

    def over_bytes(self, memory: Array, dtype: str, shape: Shape) -> Array:
        """A new array on the host, in the memory of a NumPy vector of bytes."""
        return memory.view(numpy_dtype(dtype)).reshape(shape)

    def may_wrap(self, array_type: type) -> bool:
        """Whether the values of such an array may be in another, which `plain` then gives."""
        return False

    def traces_with(self, array_type: type) -> bool:
        """Whether these are the placeholders that a compiler or a transformation runs code on."""
        return False

    def is_tracing(self) -> bool:
        """Whether a tracer is at work that may run code on real arrays."""
        return False

    def wants_gradient(self, array: Array) -> bool:
        """For arrays without `requires_grad`."""
        return False

    def detached(self, array: Array) -> Array:
        return array

    def moved(self, array: Array, device: Any) -> Array:
        raise NotImplementedError

    def with_dtype(self, array: Array, dtype: str) -> Array:
        return array.astype(numpy_dtype(dtype), copy=False)

    def where(self, condition: Array, chosen: Array, otherwise: Any) -> Array:
        return self.module.where(condition, chosen, otherwise)

    def why_unreadable(self, array: Array) -> str | None:
        """What to say after its name, where the library's own complaint would not help."""
        return None

    def to_numpy(self, array: Array) -> Array:
        """A view of an array on the host. From a GPU it is a copy, which waits."""
        return np.asarray(array)


def numpy_dtype(name: str) -> Any:
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes  # noqa: PLC0415 - optional, and slow to import

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


def _register_pytrees() -> None:
    importlib.import_module("serried._pytrees").register()  # which imports the layouts


def tensor_from_numpy(array: Array) -> Array:
    """A copy. PyTorch would refuse ml_dtypes' types and negative strides."""
    torch, name = importlib.import_module("torch"), dtype_name(array.dtype)
    if name.startswith(("bfloat", "float8")):
        return torch.from_numpy(array.copy().view(f"i{array.itemsize}")).view(getattr(torch, name))
    return torch.from_numpy(array.copy())


class NumPy(Library):
    kind = 0
    name = "NumPy"

    def allocator(self, dtype: str, device: int) -> Callable[[Shape], Array]:
        return functools.partial(np.empty, dtype=numpy_dtype(dtype))

    def may_wrap(self, array_type: type) -> bool:
        return is_column(array_type)

    def plain(self, array: Array) -> Array:
        return column_array(array)

    def moved(self, array: Array, device: Any) -> Array:
        if hasattr(device, "platform"):
            return sys.modules["jax"].device_put(array, device)
        return tensor_from_numpy(array).to(device)


class PyTorch(Library):
    kind = 1
    name = "PyTorch"
    oldest = "2.4"
    # Loaded on first need, so that users import nothing. Each registers itself with the core.
    plugin = "serried.torch._routing"
    compiler_plugin = "serried.torch._dynamo"

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module)
        _register_pytrees()
        self.out_of_memory = module.OutOfMemoryError
        # Tells autograd of writes that it did not see: increment_version, less its Python wrapper.
        self.mark_written = module._C._increment_version
        if is_older(module, "2.5"):
            self.mark_written = self._mark_each_written
        self.any_requires_grad = getattr(module._C, "_any_requires_grad", lambda *_: True)
        self.current_gpu = getattr(module._C, "_cuda_getDevice", None)
        self.forward_ad = module.autograd.forward_ad
        # Every call asks these, and `is_tracing` only if one of them says yes.
        self.is_jit_tracing = getattr(
            module._C, "_is_tracing", bool
        )  # TorchScript is on its way out
        self.tracer_signs = (
            module._C._len_torch_dispatch_stack,
            module._C._is_torch_function_mode_enabled,
            self.is_jit_tracing,
        )

    def _mark_each_written(self, tensors: Iterable[Array]) -> None:
        for tensor in tensors:
            if not tensor.is_inference():
                self.module._C._increment_version(tensor)

    def allocator(self, dtype: str, device: int) -> Callable[[Shape], Array]:
        torch = self.module
        place = torch.device("cpu") if device == HOST else torch.device("cuda", device)
        return functools.partial(torch.empty, dtype=getattr(torch, dtype), device=place)

    def quick_allocator(self, dtype: str, device: int) -> tuple[Callable[..., Array], Any]:
        """Inductor's, which takes a third of the time of `torch.empty`."""
        guards = self.module._C._dynamo.guards
        allocate = guards._empty_strided_cpu if device == HOST else guards._empty_strided_cuda
        return allocate, getattr(self.module, dtype)

    def over_bytes(self, memory: Array, dtype: str, shape: Shape) -> Array:
        # Autograd restricts views, and `data` is none.
        return self.module.from_numpy(memory).view(getattr(self.module, dtype)).view(shape).data

    def may_wrap(self, array_type: Any) -> bool:
        is_usual = array_type.__torch_dispatch__ is self.module.Tensor.__torch_dispatch__
        return not is_usual and not self.traces_with(array_type)

    def _has_memory(self, array: Array) -> bool:
        try:
            return bool(array.untyped_storage().data_ptr())
        except RuntimeError:
            return False

    def plain(self, array: Array) -> Array:
        """PyG's `Index` and `EdgeIndex` have `as_tensor`."""
        return array if self._has_memory(array) else array.as_tensor()

    def why_unreadable(self, array: Array) -> str | None:
        if array.is_nested:
            return "is a nested tensor; pass Ragged.from_nested of it"
        if array.layout != self.module.strided:
            return f"is a {array.layout} tensor; pass to_dense() of it"
        if self.module._C._functorch.is_functorch_wrapped_tensor(array):
            return "is inside a torch.func transform, which serried does not support"
        if "float8" in str(array.dtype) and is_older(self.module, "2.10"):
            return f"has dtype {array.dtype}, which needs torch 2.10 or later"
        if self.may_wrap(type(array)) and not self._has_memory(array):
            return (
                f"is a {type(array).__name__}, a subclass without memory of its own; "
                "pass the plain tensor that it stands for"
            )
        return None

    def has_tangent(self, array: object) -> bool:
        is_tensor = isinstance(array, self.module.Tensor)
        return is_tensor and self.forward_ad.unpack_dual(array).tangent is not None

    def traces_with(self, array_type: type) -> bool:
        kinds = self.module._subclasses
        return issubclass(array_type, (kinds.FakeTensor, kinds.functional_tensor.FunctionalTensor))

    def is_tracing(self) -> bool:
        torch = self.module
        keys = torch._C._TorchDispatchModeKey
        return (
            torch._C._get_dispatch_mode(keys.PROXY) is not None
            or torch._C._get_dispatch_mode(keys.FAKE) is not None
            or torch._ops._get_dispatch_mode_pre_dispatch(keys.PROXY) is not None
        )

    def to_numpy(self, array: Array) -> Array:
        return array.numpy(force=True)

    def with_dtype(self, array: Array, dtype: str) -> Array:
        return array.to(getattr(self.module, dtype))

    def to_dlpack(self, array: Array) -> object:
        """For versions before 2.10, which lack DLPack's C exchange API."""
        return self.module.utils.dlpack.to_dlpack(array)

    def stream(self, device: int) -> int:
        return int(self.module.cuda.current_stream(device).cuda_stream)


class CuPy(Library):
    kind = 2
    name = "CuPy"
    oldest = "13"

    def allocator(self, dtype: str, device: int) -> Callable[[Shape], Array]:
        cupy, element = self.module, numpy_dtype(dtype)

        def allocate(shape: Shape) -> Array:
            with cupy.cuda.Device(device):
                return cupy.empty(shape, element)

        return allocate

    def to_numpy(self, array: Array) -> Array:
        return array.get()

    def moved(self, array: Array, device: Any) -> Array:
        if isinstance(device, str):
            if device == "cpu":
                return array.get()
            device = int(device.partition(":")[2] or self.module.cuda.Device().id)
        with self.module.cuda.Device(int(device)):
            return self.module.asarray(array)

    def to_dlpack(self, array: Array) -> object:
        return array.__dlpack__(stream=-1)  # no ordering is needed: the call runs on CuPy's stream

    def stream(self, device: int) -> int:
        return int(self.module.cuda.get_current_stream(device).ptr)


class Jax(Library):
    """Outside XLA's programs there is no stream to join, so calls wait for inputs and results."""

    kind = 3
    name = "JAX"
    oldest = "0.4.24"
    plugin = "serried.jax._routing"
    records_gradients = ContextVar("records_gradients", default=True)
    """As PyTorch's grad mode. The plug-in turns it off within a call."""

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module)
        _register_pytrees()

    def traces_with(self, array_type: type) -> bool:
        return issubclass(array_type, (self.module.core.Tracer, self.module.ShapeDtypeStruct))

    def wants_gradient(self, array: Array) -> bool:
        """What `jit` traces may be differentiated later."""
        is_tracer = isinstance(array, self.module.core.Tracer)
        return is_tracer and self.is_inexact(array) and self.records_gradients.get()

    @staticmethod
    def is_inexact(array: Array) -> bool:
        numpy = sys.modules["jax"].numpy
        return bool(numpy.issubdtype(array.dtype, numpy.inexact))

    def why_unreadable(self, array: Array) -> str | None:
        dtypes = self.module.dtypes
        if dtypes.issubdtype(array.dtype, dtypes.prng_key):
            return "is a random key; pass integers, such as jax.random.bits of it"
        return None

    def detached(self, array: Array) -> Array:
        return self.module.lax.stop_gradient(array)

    def moved(self, array: Array, device: Any) -> Array:
        if isinstance(device, str):
            platform, _, index = device.partition(":")
            device = self.module.local_devices(backend=platform)[int(index or 0)]
        return self.module.device_put(array, device)

    def with_dtype(self, array: Array, dtype: str) -> Array:
        return array.astype(numpy_dtype(dtype))

    def where(self, condition: Array, chosen: Array, otherwise: Any) -> Array:
        return self.module.numpy.where(condition, chosen, otherwise)

    def allocator(self, dtype: str, device: int) -> Callable[[Shape], Array]:
        jax, element = self.module, numpy_dtype(dtype)
        devices = jax.local_devices(backend="cpu" if device == HOST else "cuda")
        place = next(d for d in devices if device in (HOST, d.local_hardware_id))

        def allocate(shape: Shape) -> Array:
            # The result is written in place, so it needs a buffer that nothing else shares.
            with jax.ensure_compile_time_eval():
                if shape:
                    return jax.numpy.zeros(shape, element, device=place)
                return jax.device_put(np.zeros((), element), place)

        return allocate

    def over_bytes(self, memory: Array, dtype: str, shape: Shape) -> Array:
        place = self.module.local_devices(backend="cpu")[0]
        with self.module.ensure_compile_time_eval():
            return self.module.device_put(super().over_bytes(memory, dtype, shape), place)

    def to_dlpack(self, array: Array) -> object:
        return array.block_until_ready().__dlpack__()

    def has_x64(self) -> bool:
        return bool(self.module.config.jax_enable_x64)


_ARRAY_TYPES: tuple[tuple[str, str, type[Library]], ...] = (
    ("numpy", "ndarray", NumPy),
    ("numpy", "generic", NumPy),
    ("torch", "Tensor", PyTorch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
    ("jax", "ShapeDtypeStruct", Jax),
    ("jax.core", "Tracer", Jax),
)


def _is_a(array_type: type, module_name: str, type_name: str) -> bool:
    module = sys.modules.get(module_name)
    return module is not None and issubclass(array_type, getattr(module, type_name, ()))


def is_masked(array_type: type) -> bool:
    return _is_a(array_type, "numpy.ma", "MaskedArray") or _is_a(
        array_type, "torch.masked", "MaskedTensor"
    )


def is_frame(kind: type) -> bool:
    """A table of pandas, Polars or Arrow. Iterating one gives its labels or its columns."""
    return hasattr(kind, "columns") and hasattr(kind, "shape")


def is_column(kind: type) -> bool:
    """One of such a table, which stands for its NumPy array. Awkward's arrays may be ragged."""
    converts = hasattr(kind, "to_numpy") and hasattr(kind, "__array__")
    return converts and not is_frame(kind) and not _is_a(kind, "awkward", "Array")


def column_array(column: Any) -> Array:
    """NumPy would make NaN of a null, and floats of the integers beside it."""
    if hasattr(column, "hasnans"):  # of pandas, where a NaN in a NumPy dtype is just that
        nulls = not isinstance(column.dtype, np.dtype) and column.hasnans
    else:
        nulls = getattr(column, "null_count", 0)
    if nulls() if callable(nulls) else nulls:
        raise TypeError("a column holds nulls; fill or drop them first")
    return np.asarray(column)


def check_iterable(container: object, name: str) -> None:
    if not hasattr(container, "__iter__") and not hasattr(container, "__getitem__"):
        raise TypeError(f"{name} is {container!r}, but must be a list")


def check_gives_values(container: object, name: str) -> None:
    """Iterating it must give its values in their order, and not labels."""
    check_iterable(container, name)
    kind = type(container)
    if is_frame(kind):
        raise TypeError(f"{name} is a {kind.__name__}; pass a column of it, or its to_numpy()")
    if isinstance(container, Mapping):
        raise TypeError(f"{name} is a {kind.__name__}, which would give its keys; pass a list")
    if isinstance(container, Set) and not isinstance(container, MappingView):
        raise TypeError(f"{name} is a {kind.__name__}, which has no order; pass a list")


@functools.cache
def library_of_type(array_type: type) -> Library | None:
    """None if this is no array type. A masked array is none either: its mask would be ignored."""
    if is_masked(array_type):
        return None
    for module_name, type_name, library in _ARRAY_TYPES:
        if _is_a(array_type, module_name, type_name):
            return library(sys.modules[module_name.partition(".")[0]])
    return NumPy(np) if is_column(array_type) else None


def library_of(array: Array) -> Library:
    """For what is known to be an array."""
    library = library_of_type(array.__class__)
    assert library is not None
    return library


def dtype_name(dtype: DTypeLike) -> str:
    """The name that serried knows a dtype by, if it knows it at all."""
    try:
        return _known_name(dtype)
    except (TypeError, ValueError):
        return str(dtype)


@functools.cache  # NumPy takes microseconds to spell a name
def _known_name(dtype: DTypeLike) -> str:
    is_torch = type(dtype).__module__ == "torch"
    return str(dtype).removeprefix("torch.") if is_torch else str(np.dtype(dtype))


def without_labels(array: Array) -> Array:
    """A column's NumPy array. Anything else stays."""
    is_labelled = hasattr(array, "to_numpy") and is_column(type(array))
    return column_array(array) if is_labelled else array


def index_array(indices: Iterable[int]) -> Array:
    """Python integers as an int64 array. Floats are refused, not rounded."""
    if is_masked(type(indices)):
        raise TypeError("it is a masked array")
    check_gives_values(indices, "it")
    return np.fromiter(map(operator.index, indices), np.int64)
