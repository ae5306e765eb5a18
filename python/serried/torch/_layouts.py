"""Getting at the tensors inside arguments and results, and putting others in their place."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from serried._batch import Batch
from serried._inputs import is_listing
from serried._padded import Padded
from serried._ragged import Ragged


def elements_of(x: Any) -> list[Any]:
    """The arrays that hold its values, without offsets or lengths."""
    if isinstance(x, (Ragged, Padded)):
        return [x._values if isinstance(x, Ragged) else x._data]
    return [array for member in x for array in elements_of(member)] if is_listing(x) else [x]


def map_elements(change: Callable[[Any], Any], x: Any) -> Any:
    """The same rows, over what `change` makes of each of those arrays."""
    if isinstance(x, (Ragged, Padded)):
        return x._holding(change(elements_of(x)[0]))
    if not is_listing(x):
        return change(x)
    members = tuple([map_elements(change, member) for member in x])
    return Batch._of(members) if isinstance(x, Batch) else members


def with_elements(x: Any, arrays: Iterable[Any]) -> Any:
    remaining = iter(arrays)
    return map_elements(lambda _: next(remaining), x)


def outline(x: Any, without_axes: int = 0) -> Any:
    """Ones in the rows and shapes of `x`, less its last axes. They take no memory."""
    one = elements_of(x)[0].new_ones((), dtype=torch.uint8)
    return map_elements(lambda t: one.expand(t.shape[: t.ndim - without_axes]), x)


def feature_count(x: Any) -> int:
    """How many axes follow the places of a Ragged or a Padded. Other layouts have none."""
    if isinstance(x, Ragged):
        return int(x.buffer.ndim) - 1
    return int(x.data.ndim) - 2 if isinstance(x, Padded) else 0


def to_plain(x: Any) -> Any:
    """As tuples and lists alone, which is all that a compiled graph can carry.

    A list stands for a layout: [elements, offsets, offsets in a longer buffer, lengths].
    """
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
