"""What operators take as their rows."""

import array
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence, Set
from typing import Any, TypeAlias

import numpy as np

from serried._batch import Batch
from serried._libraries import Array, without_labels
from serried._rows import Rows, as_operator
from serried._tracing import compiler, is_compiling

Input: TypeAlias = Array | Rows | Sequence[Array]
"""A dense array, a Ragged, a Padded, a Lookup, a Batch or a list of arrays."""


_NEVER_LISTINGS = (int, float, type(None), str, bytes, bytearray, array.array, Mapping, Set)


def is_listing(x: Any) -> bool:
    """Whether `x` gives tensors in some order, and not the rows or letters of one thing."""
    if isinstance(x, Rows):
        return isinstance(x, Batch)
    if isinstance(x, (tuple, list, Iterator, MappingView)):
        return True
    return (
        not isinstance(x, _NEVER_LISTINGS) and not hasattr(x, "shape") and isinstance(x, Iterable)
    )


def as_index_array(chosen: Any, operator_name: str, name: str) -> Array:
    """Indices or a mask, from an array, a column or nested lists."""
    if is_compiling():
        return compiler().as_indices(chosen)
    chosen = without_labels(chosen)
    if hasattr(chosen, "shape"):
        return chosen
    if isinstance(chosen, Rows) or not isinstance(chosen, Sequence):
        raise TypeError(f"{operator_name}: {name} is {chosen!r}, but must be an array or a list")
    with as_operator(f"{operator_name}: {name}"):
        listed = np.asarray(chosen)
    return listed if listed.size else listed.astype(np.int64)
