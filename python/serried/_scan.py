"""Running sums and their like, and softmax."""

from typing import Any, Protocol

from serried import _core
from serried._axis import LAST, checked_axis
from serried._inputs import Input
from serried._libraries import DTypeLike
from serried._tracing import traceable

_scan = traceable(_core.scan)


class Scan(Protocol):
    def __call__(
        self,
        x: Input,
        axis: int | None = LAST,
        *,
        exclusive: bool = False,
        reverse: bool = False,
        dtype: DTypeLike = None,
        out: Input = None,
    ) -> Any: ...


def _running(name: str, summary: str) -> Scan:
    def scan(
        x: Input,
        axis: int | None = LAST,
        *,
        exclusive: bool = False,
        reverse: bool = False,
        dtype: DTypeLike = None,
        out: Input = None,
    ) -> Any:
        return _scan(name, x, checked_axis(axis, x, name), exclusive, reverse, dtype, out)

    scan.__name__ = scan.__qualname__ = name
    scan.__doc__ = f"""{summary}

    x: a dense array, a Ragged, a Padded, a Batch or a list of arrays. The result has its layout.
    axis: for a dense array. None flattens it.
    exclusive: leaves each element out of its own result, so a row starts with an empty row's value.
    reverse: runs from the end of each row.
    dtype: the result's. By default it is the reduction's.
    out: where to write. It may be `x`.
    """
    return scan


cumsum = _running("cumsum", "Each row's running sum.")
cumprod = _running("cumprod", "Each row's running product.")
cummin = _running("cummin", "Each row's running minimum. From a NaN on, it is NaN.")
cummax = _running("cummax", "Each row's running maximum. From a NaN on, it is NaN.")


def softmax(x: Input, axis: int | None = LAST, *, out: Input = None) -> Any:
    """`exp(x)` over its sum in each row, without overflow. `out` may be `x`.

    A row with a NaN or +inf, or with nothing but -inf, is all NaN.
    """
    return _scan("softmax", x, checked_axis(axis, x, "softmax"), False, False, None, out)


def log_softmax(x: Input, axis: int | None = LAST, *, out: Input = None) -> Any:
    """The logarithm of `softmax`, which stays exact where that would underflow."""
    return _scan("log_softmax", x, checked_axis(axis, x, "log_softmax"), False, False, None, out)
