"""Reductions: one value for each row and feature."""

from typing import Protocol

from serried import _core
from serried._libraries import Array, DTypeLike
from serried._ragged import Ragged


class Reduction(Protocol):
    def __call__(
        self,
        x: Ragged,
        axis: None = None,
        *,
        dtype: DTypeLike = None,
        empty: float | None = None,
        out: Array = None,
    ) -> Array: ...


def _reduction(name: str, summary: str) -> Reduction:
    def reduction(
        x: Ragged,
        axis: None = None,
        *,
        dtype: DTypeLike = None,
        empty: float | None = None,
        out: Array = None,
    ) -> Array:
        return _core.reduce(name, x, axis, dtype, empty, out)

    reduction.__name__ = reduction.__qualname__ = name
    reduction.__doc__ = summary
    return reduction


sum = _reduction("sum", "The sum of each row; 0 if it is empty.")
prod = _reduction("prod", "The product of each row; 1 if it is empty.")
min = _reduction(
    "min", "The least value of each row; +inf, or the integer's limit, if it is empty."
)
max = _reduction(
    "max", "The greatest value of each row; -inf, or the integer's limit, if it is empty."
)
