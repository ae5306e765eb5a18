"""Getting at the tensors inside arguments and results, and putting others in their place."""

from collections.abc import Callable
from typing import Any

import torch

from serried._batch import Batch
from serried._inputs import is_listing
from serried._layouts import WITHOUT_ARRAYS
from serried._padded import Padded
from serried._ragged import Ragged
from serried._rows import LAST

PLAIN_TENSORS = frozenset((torch.Tensor, torch.nn.Parameter))
_USUAL = PLAIN_TENSORS | WITHOUT_ARRAYS | {torch.dtype}


def are_usual(arguments: tuple[Any, ...]) -> bool:
    """Whether `map_arrays` would find only plain tensors and tuples, which this tells quicker."""
    for each in arguments:
        kind = type(each)
        if kind is tuple:  # such as the names of reducers, or a transpose
            if not are_usual(each):
                return False
        elif kind not in _USUAL and not (kind is Ragged and type(each._offsets) is torch.Tensor):
            return False
    return True


def to_plain(x: Any) -> Any:
    """As tuples and lists alone, which is all that a compiled graph can carry.

    A list stands for a layout: [elements, offsets, offsets in a longer buffer, lengths]. An
    empty one stands for the default axis.
    """
    if type(x) is type(LAST):  # older compilers fail on `is` with a symbol
        return []
    if isinstance(x, Ragged):
        if x._is_bounded:
            return [x._values, None, x._offsets, None]
        return [x._values, x._offsets, None, None]
    if isinstance(x, Padded):
        return [x._data, None, None, x._lengths]
    if isinstance(x, torch.Tensor) or not is_listing(x):
        return x
    if isinstance(x, (tuple, list)) or not isinstance(x, Batch):
        return tuple([to_plain(member) for member in x])
    return [tuple(x._tensors if isinstance(x._tensors, tuple) else x), None, None, None]


def from_plain(plain: Any) -> Any:
    if isinstance(plain, tuple):
        return tuple([from_plain(member) for member in plain])
    if not isinstance(plain, list):
        return plain
    if not plain:
        return LAST
    elements, offsets, bounded_offsets, lengths = plain
    if offsets is not None:
        return Ragged._of(elements, offsets)
    if bounded_offsets is not None:
        return Ragged._of(elements, bounded_offsets, True)
    return Batch._of(elements) if lengths is None else Padded._of(elements, lengths)


def map_leaves(change: Callable[[Any], Any], plain: Any) -> Any:
    if not isinstance(plain, (tuple, list)):
        return change(plain)
    members = [map_leaves(change, member) for member in plain]
    return tuple(members) if isinstance(plain, tuple) else members


def leaves_of(plain: Any) -> list[Any]:
    leaves = []
    for member in plain if isinstance(plain, (tuple, list)) else [plain]:
        if isinstance(member, (tuple, list)):
            leaves += leaves_of(member)
        else:
            leaves.append(member)
    return leaves
