"""Lets the tracers of PyTorch and JAX see operators that they cannot look into."""

import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from serried import _core
from serried._libraries import Array, PyTorch, library_of_type

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILERS: dict[str, Any] = {}
"""What a library's compiler runs in place of a binding. The library's plug-in registers it."""

_IMPORTED: dict[str, Any] = {"torch": None}


def runs_while_compiling(function: Function) -> Function:
    """The mark of `torch.compiler.assume_constant_result`: it is run instead of being read."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


@runs_while_compiling
def _find_torch() -> bool:
    """A compiler that read this would walk `sys.modules`, and fail if that grew meanwhile."""
    _IMPORTED["torch"] = torch = sys.modules.get("torch")
    return torch is not None


def imported_torch() -> Any:
    """None, unless the program has imported it."""
    return _IMPORTED["torch"] if _find_torch() else None


def is_compiling() -> bool:
    """Whether torch.compile is reading this code, rather than Python running it."""
    try:
        return _find_torch() and _IMPORTED["torch"].compiler.is_dynamo_compiling()
    except AttributeError:  # a PyTorch before 2.3 must not stop calls on other arrays
        return False


@runs_while_compiling
def _load_plugin() -> bool:
    return bool(importlib.import_module(PyTorch.compiler_plugin))


def compiler() -> Any:
    """For code that torch.compile is reading."""
    _load_plugin()
    return COMPILERS[PyTorch.name]


def traceable(name: str) -> Callable[..., Any]:
    """The binding of that name, which becomes one node of a compiled graph."""
    binding = getattr(_core, name)

    def call(*arguments: Any) -> Any:
        return compiler().add_node(name, arguments) if is_compiling() else binding(*arguments)

    return call


def call_binding(name: str, arguments: tuple[Any, ...]) -> Any:
    """As `traceable(name)(*arguments)`."""
    if is_compiling():
        return compiler().add_node(name, arguments)
    return getattr(_core, name)(*arguments)


def wants_gradient(array: Any) -> bool:
    if hasattr(array, "requires_grad"):
        return bool(array.requires_grad and imported_torch().is_grad_enabled())
    library = None if is_compiling() else library_of_type(array.__class__)
    return library is not None and library.wants_gradient(array)


def is_on_host(array: Array) -> bool:
    """Whether its values can be read, without a wait."""
    return not is_traced(array) and str(getattr(array, "device", "cpu")) == "cpu"


def is_traced(array: Array) -> bool:
    """Whether a tracer sees it, so that its sizes and values may be symbols."""
    if is_compiling():
        return True
    library = library_of_type(array.__class__)
    return library is not None and (library.traces_with(type(array)) or library.is_tracing())


def has_fixed_sizes(array: Array) -> bool:
    """Whether JAX traces it, so that no size may depend on its values."""
    return not hasattr(array, "requires_grad") and is_traced(array)


def number_in(array: Array) -> Any:
    """`array.item()`."""
    _check_readable(array)
    return array.item()


def _check_readable(array: Array) -> None:
    if has_fixed_sizes(array):
        raise TypeError(
            "this needs the values of offsets or lengths, which JAX is tracing; operators take the "
            "rows as they are, and a Ragged's buffer is its values without a cut"
        )


def entries(array: Array, first: int, end: int) -> Array:
    """`array[first:end]`. PyTorch 2.11 cannot trace a slice that might be clamped."""
    narrows = hasattr(array, "narrow") and is_traced(array)
    return array.narrow(0, first, end - first) if narrows else array[first:end]


def numbers_in(vector: Array) -> list[Any]:
    """`vector.tolist()`, which `make_fx` would take for constants."""
    _check_readable(vector)
    if is_traced(vector) and not is_compiling():
        return [entry.item() for entry in vector.unbind()]
    return list(vector.tolist())
