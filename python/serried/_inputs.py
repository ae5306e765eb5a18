"""What operators take as their rows."""

import array
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence, Set
from typing import Any, TypeAlias

from serried._batch import Batch
from serried._libraries import Array
from serried._padded import Padded
from serried._ragged import Ragged

Input: TypeAlias = Array | Ragged | Padded | Batch | Sequence[Array]

_NEVER_LISTINGS = (
    *(int, float, type(None), str, bytes, bytearray, array.array),
    *(Ragged, Padded, Mapping, Set),
)


def is_listing(x: Any) -> bool:
    """Whether `x` gives tensors in some order, and not the rows or letters of one thing."""
    if isinstance(x, (tuple, list, Iterator, MappingView)):
        return True
    return (
        not isinstance(x, _NEVER_LISTINGS) and not hasattr(x, "shape") and isinstance(x, Iterable)
    )
