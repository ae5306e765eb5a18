"""Lets PyTorch's tracers see operators that they cannot look into, without importing PyTorch."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from serried import _core
from serried._libraries import Array, PyTorch, library_of_type

COMPILERS: dict[str, Any] = {}
"""What a library's compiler runs in place of a binding. The library's plug-in registers it."""


def is_compiling() -> bool:
    """Whether torch.compile is reading this code, rather than Python running it."""
    torch = sys.modules.get("torch")
    try:
        return torch is not None and torch.compiler.is_dynamo_compiling()
    except AttributeError:  # a PyTorch before 2.3 must not stop calls on other arrays
        return False


def _load_plugin() -> bool:
    return bool(importlib.import_module(PyTorch.compiler_plugin))


# The mark of `torch.compiler.assume_constant_result`: the compiler runs it instead of reading it.
vars(_load_plugin)["_dynamo_marked_constant"] = True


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
    return getattr(array, "requires_grad", False) and bool(sys.modules["torch"].is_grad_enabled())


def is_on_host(array: Array) -> bool:
    """Whether its values can be read, without a wait."""
    return not is_traced(array) and str(getattr(array, "device", "cpu")) == "cpu"


def is_traced(array: Array) -> bool:
    """Whether any of PyTorch's tracers sees it, so that its sizes and values may be symbols."""
    if is_compiling():
        return True
    library = library_of_type(array.__class__)
    return isinstance(library, PyTorch) and (
        library.traces_with(type(array)) or library.is_tracing()
    )


def entries(array: Array, first: int, end: int) -> Array:
    """`array[first:end]`. PyTorch 2.11 cannot trace a slice that might be clamped."""
    return array.narrow(0, first, end - first) if is_traced(array) else array[first:end]


def numbers_in(vector: Array) -> list[Any]:
    """`vector.tolist()`, which `make_fx` would take for constants."""
    if is_traced(vector) and not is_compiling():
        return [entry.item() for entry in vector.unbind()]
    return list(vector.tolist())
