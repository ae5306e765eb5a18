"""The part of an operator that torch.compile reads. It imports this file on the way."""

from typing import Any

import torch

from serried import _core
from serried.torch._layouts import from_plain, to_plain


def _node(name: str, plain: Any) -> Any:
    """The compiler runs this on stand-ins, which the bindings hand to `route`."""
    return to_plain(getattr(_core, name)(*from_plain(plain)))


torch.compiler.allow_in_graph(_node)  # type: ignore[no-untyped-call]


def add_node(name: str, arguments: tuple[Any, ...]) -> Any:
    return from_plain(_node(name, to_plain(arguments)))
