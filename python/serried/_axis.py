"""The `axis` of the operators that by default run along a dense array's last one."""

from typing import Any

import numpy as np

from serried._inputs import is_listing
from serried._padded import Padded
from serried._ragged import Ragged


class _Default(int):
    """Tells the default from a caller's -1, who may mean the features of a Ragged by it."""


LAST: int = _Default(-1)


def checked_axis(axis: Any, rows: Any, operator_name: str) -> Any:
    """For the bindings, which take -1 for the default and refuse the other axes themselves."""
    if axis is LAST:
        return -1
    is_last = isinstance(axis, (int, np.integer)) and axis == -1
    if is_last and (isinstance(rows, (Ragged, Padded)) or is_listing(rows)):
        raise ValueError(
            f"{operator_name}: axis is -1, but only a dense tensor has axes to choose from"
        )
    return axis


def public_axis(axis: int | None) -> int | None:
    """The way back, from what a binding was given."""
    return LAST if axis == -1 else axis
