"""Lets torch.compile see operators that it cannot look into, without importing PyTorch."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

Binding = TypeVar("Binding", bound=Callable[..., Any])


def is_compiling() -> bool:
    """Whether torch.compile is reading this code, rather than Python running it."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


def traceable(binding: Binding) -> Binding:
    """The same function of `_core`, which becomes one node of a compiled graph."""
    name = binding.__name__

    def call(*arguments: Any) -> Any:
        if not is_compiling():
            return binding(*arguments)
        from serried.torch._dynamo import add_node  # noqa: PLC0415

        return add_node(name, arguments)

    return cast(Binding, call)
