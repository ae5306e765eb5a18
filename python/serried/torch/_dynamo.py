"""The part of an operator that torch.compile reads. It imports this file on the way."""

from typing import Any

import torch

from serried import _core
from serried.torch._eager import outside_graphs
from serried.torch._layouts import from_plain, to_plain
from serried.torch._routing import OUT_IS_NOT_TRACED
from serried.torch._shapes import OF_INDICES


def _call(name: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(_core, name)(*arguments)


def _node(name: str, plain: Any) -> Any:
    """The compiler runs this on stand-ins, which the bindings hand to `route`."""
    return to_plain(_call(name, from_plain(plain)))


torch.compiler.allow_in_graph(_node)  # type: ignore[no-untyped-call]
_call_between_graphs = outside_graphs(_call, OUT_IS_NOT_TRACED)


def add_node(name: str, arguments: tuple[Any, ...]) -> Any:
    if name not in OF_INDICES and arguments[-1] is not None:
        return _call_between_graphs(name, arguments)
    return from_plain(_node(name, to_plain(arguments)))
