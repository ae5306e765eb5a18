"""What serried needs from each array library. None is imported before one of its arrays arrives."""

import functools
import operator
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, ClassVar, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy, PyTorch, CuPy or JAX array."""

DTypeLike: TypeAlias = Any
"""A dtype's name, or any of those libraries' dtype objects."""

Shape: TypeAlias = tuple[int, ...]

HOST = -1
"""The CPU, where a GPU's index is expected."""


class Library:
    """The bindings call these methods. `kind` numbers the libraries as bindings/library.h does."""

    kind: ClassVar[int]
    name: ClassVar[str]
    out_of_memory: type[BaseException] = MemoryError

    def __init__(self, module: ModuleType) -> None:
        self.module = module

    def allocator(self, dtype: str, device: int) -> Callable[[Shape], Array]:
        """Makes new contiguous arrays. The bindings keep it."""
        raise NotImplementedError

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


class NumPy(Library):
    kind = 0
    name = "NumPy"

    def allocator(self, dtype: str, device: int) -> Callable[[Shape], Array]:
        return functools.partial(np.empty, dtype=numpy_dtype(dtype))


class PyTorch(Library):
    kind = 1
    name = "PyTorch"

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module)
        self.out_of_memory = module.OutOfMemoryError
        # Tells autograd of a write that it did not see.
        self.mark_written = module.autograd.graph.increment_version
        self.forward_ad = module.autograd.forward_ad

    def allocator(self, dtype: str, device: int) -> Callable[[Shape], Array]:
        torch = self.module
        place = torch.device("cpu") if device == HOST else torch.device("cuda", device)
        return functools.partial(torch.empty, dtype=getattr(torch, dtype), device=place)

    def why_unreadable(self, array: Array) -> str | None:
        if array.is_nested:
            return "is a nested tensor; pass Ragged.from_nested of it"
        if array.layout != self.module.strided:
            return f"is a {array.layout} tensor; pass to_dense() of it"
        if self.module.func.debug_unwrap(array) is not array:
            return "is inside a torch.func transform, which serried does not support"
        return None

    def has_tangent(self, array: object) -> bool:
        is_tensor = isinstance(array, self.module.Tensor)
        return is_tensor and self.forward_ad.unpack_dual(array).tangent is not None

    def traces_with(self, array_type: type) -> bool:
        """Whether these are the stand-ins that torch.compile and torch.export run code on."""
        kinds = self.module._subclasses
        return issubclass(array_type, (kinds.FakeTensor, kinds.functional_tensor.FunctionalTensor))

    def to_numpy(self, array: Array) -> Array:
        return array.numpy(force=True)

    def to_dlpack(self, array: Array) -> object:
        """For versions before 2.10, which lack DLPack's C exchange API."""
        return self.module.utils.dlpack.to_dlpack(array)

    def stream(self, device: int) -> int:
        return int(self.module.cuda.current_stream(device).cuda_stream)


class CuPy(Library):
    kind = 2
    name = "CuPy"

    def allocator(self, dtype: str, device: int) -> Callable[[Shape], Array]:
        cupy, element = self.module, numpy_dtype(dtype)

        def allocate(shape: Shape) -> Array:
            with cupy.cuda.Device(device):
                return cupy.empty(shape, element)

        return allocate

    def to_numpy(self, array: Array) -> Array:
        return array.get()

    def to_dlpack(self, array: Array) -> object:
        return array.__dlpack__(stream=-1)  # no ordering is needed: the call runs on CuPy's stream

    def stream(self, device: int) -> int:
        return int(self.module.cuda.get_current_stream(device).ptr)


class Jax(Library):
    """JAX has no stream to join, so calls wait for their inputs and for their results."""

    kind = 3
    name = "JAX"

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
)


def _is_a(array_type: type, module_name: str, type_name: str) -> bool:
    module = sys.modules.get(module_name)
    return module is not None and issubclass(array_type, getattr(module, type_name))


def is_masked(array_type: type) -> bool:
    return _is_a(array_type, "numpy.ma", "MaskedArray") or _is_a(
        array_type, "torch.masked", "MaskedTensor"
    )


@functools.cache
def library_of_type(array_type: type) -> Library | None:
    """None if this is no array type. A masked array is none either: its mask would be ignored."""
    if is_masked(array_type):
        return None
    for module_name, type_name, library in _ARRAY_TYPES:
        if _is_a(array_type, module_name, type_name):
            return library(sys.modules[module_name])
    return None


def dtype_name(dtype: DTypeLike) -> str:
    """The name that serried knows a dtype by, if it knows it at all."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    try:
        return _numpy_name(dtype)
    except TypeError:
        return str(dtype)


@functools.cache  # NumPy takes microseconds to spell a name
def _numpy_name(dtype: DTypeLike) -> str:
    return str(np.dtype(dtype))


def index_array(indices: Iterable[int]) -> Array:
    """Python integers as an int64 array. Floats are refused, not rounded."""
    if is_masked(type(indices)):
        raise TypeError("it is a masked array")
    return np.fromiter(map(operator.index, indices), np.int64)
