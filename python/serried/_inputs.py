"""What operators take as their rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any, TypeAlias

from serried._batch import Batch
from serried._libraries import Array
from serried._padded import Padded
from serried._ragged import Ragged

Input: TypeAlias = Array | Ragged | Padded | Batch | Sequence[Array]

_NEVER_LISTINGS = (int, float, str, bytes, type(None), Ragged, Padded, Mapping, Set)


def is_listing(x: Any) -> bool:
    """Whether `x` is a list, a tuple, a Batch or the like, and no array or text."""
    if isinstance(x, (tuple, list, Iterator, ValuesView)):
        return True
    return (
        not isinstance(x, _NEVER_LISTINGS) and not hasattr(x, "shape") and isinstance(x, Iterable)
    )
