"""Running sums and their like, and softmax."""

from collections.abc import Sequence
from typing import Any, Protocol

from serried._formulas import elementwise, elementwise_with_total
from serried._inputs import LAST, Input
from serried._layouts import count_of, is_dense, new, new_like, precision, reduced_shape
from serried._libraries import DTypeLike
from serried._record import Derivative, Operator, runner
from serried._reduce import reduced_dtype, sum

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "log_softmax", "softmax"]


class Scan(Operator):
    name = "scan"
    gradients = ("x",)

    function: str
    x: Input
    axis: int | None
    exclusive: bool
    reverse: bool
    dtype: DTypeLike
    out: Input

    @property
    def title(self) -> str:
        return self.function

    @property
    def lost_gradients(self) -> tuple[str, ...]:
        return ("x",) if self.function in ("cumprod", "cummin", "cummax") else ()

    def result(self) -> Any:
        x, reducer = self.x, self.function.removeprefix("cum")
        if reducer == self.function:
            return new_like(x)
        dtype = reduced_dtype(reducer, x, self.dtype)
        return new(x, (count_of(x),), dtype) if self.axis is None else new_like(x, dtype)

    def derivatives(self, result: Any) -> Sequence[Derivative]:
        function, axis, exclusive, reverse = self.function, self.axis, self.exclusive, self.reverse
        if function == "cumsum":
            return [
                Derivative(
                    result,
                    self.x,
                    lambda g: cumsum(g, axis, exclusive=exclusive, reverse=not reverse),
                    linear=lambda v: cumsum(v, axis, exclusive=exclusive, reverse=reverse),
                )
            ]

        def backward(g: Any, y: Any) -> Any:
            body, each = f"{function}_gradient", {"y": y, "g": g}
            if function == "log_softmax" and is_dense(y):
                total = sum(g, axis, keepdims=True, dtype=precision(y))
                return elementwise(body, each, {"total": total})
            total_body = "products" if function == "softmax" else "gradients"
            shape = reduced_shape(y, axis, keepdims=is_dense(y))
            return elementwise_with_total(body, each, total_body, shape)

        return [] if self.lost_gradients else [Derivative(result, self.x, backward, (result,))]


_scan = runner(Scan)


class Running(Protocol):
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


def _running(name: str, summary: str) -> Running:
    def scan(
        x: Input,
        axis: int | None = LAST,
        *,
        exclusive: bool = False,
        reverse: bool = False,
        dtype: DTypeLike = None,
        out: Input = None,
    ) -> Any:
        return _scan(name, x, axis, exclusive, reverse, dtype, out)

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
    return _scan("softmax", x, axis, False, False, None, out)


def log_softmax(x: Input, axis: int | None = LAST, *, out: Input = None) -> Any:
    """The logarithm of `softmax`, which stays exact where that would underflow."""
    return _scan("log_softmax", x, axis, False, False, None, out)
