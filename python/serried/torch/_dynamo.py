"""The part of an operator that torch.compile reads. It imports this file on the way."""

import sys
from typing import Any

import numpy as np
import torch

from serried import _core
from serried._libraries import PyTorch
from serried._lookup import SPARSE, Lookup
from serried._lookup_calls import call_with_lookups
from serried._record import RECORDS
from serried._tracing import COMPILERS
from serried._versions import is_older
from serried.torch._eager import outside_graphs
from serried.torch._plain import from_plain, leaves_of, map_leaves, to_plain
from serried.torch._routing import OUT_IS_NOT_TRACED

_WITH_OUT = frozenset(name for name, record in RECORDS.items() if "out" in record.arguments)


def _call(name: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(_core, name)(*arguments)


def _node(name: str, plain: Any) -> Any:
    """The compiler runs this on stand-ins, which the bindings hand to `route`."""
    return to_plain(_call(name, from_plain(plain)))


torch.compiler.allow_in_graph(_node)  # type: ignore[no-untyped-call]
_call_with_out = outside_graphs(_call, OUT_IS_NOT_TRACED)
_call_with_sparse_gradient = outside_graphs(_call, "a sparse gradient cannot be part of a graph")


def _is_numpy_number(leaf: Any) -> bool:
    """The compiler takes those for 0-d arrays, and would hand them on as tensors."""
    return isinstance(leaf, (np.ndarray, np.generic)) and leaf.ndim == 0


def _call_with_python_numbers(name: str, plain: Any) -> Any:
    converted = map_leaves(lambda leaf: leaf.item() if _is_numpy_number(leaf) else leaf, plain)
    return _call(name, from_plain(converted))


_call_with_numpy_numbers = outside_graphs(
    _call_with_python_numbers, "a NumPy number cannot be part of a graph; pass an int or a float"
)


def _needs_pytorch_2_8_to_be_in_a_graph(name: str, arguments: tuple[Any, ...]) -> Any:
    """Older versions take no reason, but under fullgraph they show this function's name."""
    return _call(name, arguments)


_call_between_graphs = outside_graphs(_needs_pytorch_2_8_to_be_in_a_graph)
_CAN_ADD_NODES = not is_older(torch, "2.8")


def as_indices(chosen: Any) -> torch.Tensor:
    """From a list or any array."""
    is_empty = isinstance(chosen, (list, tuple)) and not chosen
    return torch.as_tensor(chosen, dtype=torch.int64 if is_empty else None)


def add_node(name: str, arguments: tuple[Any, ...]) -> Any:
    if any(isinstance(each, Lookup) for each in arguments):
        return call_with_lookups(name, arguments)
    if any(isinstance(each, str) and each == SPARSE for each in arguments):
        return _call_with_sparse_gradient(name, arguments)
    if not _CAN_ADD_NODES:
        return _call_between_graphs(name, arguments)
    if name in _WITH_OUT and arguments[-1] is not None:
        return _call_with_out(name, arguments)
    plain = to_plain(arguments)
    if any(_is_numpy_number(leaf) for leaf in leaves_of(plain)):
        return _call_with_numpy_numbers(name, plain)
    return from_plain(_node(name, plain))


COMPILERS[PyTorch.name] = sys.modules[__name__]
