"""Running sums and their like, and softmax."""

from collections.abc import Sequence
from typing import Any, Protocol

from serried._decay import Direction, as_operand
from serried._formulas import elementwise, elementwise_with_total
from serried._inputs import Input
from serried._layouts import count_of, first_of, is_dense, new, new_like, precision, reduced_shape
from serried._libraries import DTypeLike
from serried._record import Derivative, Operator, runner
from serried._reduce import max, reduced_dtype, sum
from serried._rows import LAST
from serried._typing import keeps_layout

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "log_softmax", "softmax"]

_ARGUMENTS = """

    x: a dense array, a Ragged, a Padded, a Batch or a list of arrays. The result has its layout.
    axis: for a dense array. None flattens it.
    exclusive: leaves each element out of its own result, so a row starts with an empty row's value.
    reverse: runs from the end of each row.
    dtype: the result's. By default it is the reduction's.
    out: where to write. It may be `x`.
    """


class Scan(Operator):
    name = "scan"
    gradients = ("x", "decay")

    function: str
    x: Input
    axis: int | None
    exclusive: bool
    reverse: bool
    decay: Input
    empty: float | None
    dtype: DTypeLike
    out: Input

    @property
    def title(self) -> str:
        return self.function

    @property
    def lost_gradients(self) -> tuple[str, ...]:
        return ("x",) if self.function in ("cummin", "cummax") else ()

    def result(self) -> Any:
        x, reducer = self.x, self.function.removeprefix("cum")
        if reducer == self.function:
            return new_like(x, self.dtype)
        dtype = reduced_dtype(reducer if self.decay is None else "mean", x, self.dtype)
        return new(x, (count_of(x),), dtype) if self.axis is None else new_like(x, dtype)

    def derivatives(self, result: Any) -> Sequence[Derivative]:
        direction = Direction(self.axis, self.exclusive, self.reverse)
        if self.lost_gradients:
            return []
        if self.function == "cumprod":
            return [direction.of_product(result, self.x)]
        if self.function != "cumsum":
            return [self._of_softmax(result)]
        if not is_dense(first_of(self.decay)):
            return [direction.of_sum(result, self.x, self.decay)]
        return [direction.of_decayed_sum(result, self.x, self.decay)]

    def _of_softmax(self, result: Any) -> Derivative:
        function, axis = self.function, self.axis

        def backward(g: Any, y: Any) -> Any:
            body, each = f"{function}_gradient", {"y": y, "g": g}
            if function == "log_softmax" and is_dense(y):
                total = sum(g, axis, keepdims=True, dtype=precision(y))
                return elementwise(body, each, {"total": total})
            total_body = "products" if function == "softmax" else "gradients"
            shape = reduced_shape(y, axis, keepdims=is_dense(y))
            return elementwise_with_total(body, each, total_body, shape)

        def unless_empty(g: Any, y: Any, x: Any) -> Any:
            peak = max(x, axis, keepdims=True) if is_dense(x) else max(x)
            return elementwise("unless_empty", {"g": backward(g, y)}, {"peak": peak})

        if self.empty is None:
            return Derivative(result, self.x, backward, (result,))
        return Derivative(result, self.x, unless_empty, (result, self.x))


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
        return _scan(name, x, axis, exclusive, reverse, None, None, dtype, out)

    scan.__name__ = scan.__qualname__ = name
    scan.__doc__ = summary + _ARGUMENTS
    return scan


@keeps_layout
def cumsum(
    x: Input,
    axis: int | None = LAST,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    decay: Input = None,
    dtype: DTypeLike = None,
    out: Input = None,
) -> Any:
    if decay is not None:
        decay = as_operand(decay, x, axis)
    return _scan("cumsum", x, axis, exclusive, reverse, decay, None, dtype, out)


cumsum.__doc__ = f"""Each row's running sum.{_ARGUMENTS.rstrip()}
    decay: gives `y[i] = x[i] + decay[i] * y[i - 1]`. A number, a `per_row`, or laid out as `x`.
    """
cumprod = keeps_layout(_running("cumprod", "Each row's running product."))
cummin = keeps_layout(_running("cummin", "Each row's running minimum. From a NaN on, it is NaN."))
cummax = keeps_layout(_running("cummax", "Each row's running maximum. From a NaN on, it is NaN."))


@keeps_layout
def softmax(
    x: Input,
    axis: int | None = LAST,
    *,
    dtype: DTypeLike = None,
    empty: float | None = None,
    out: Input = None,
) -> Any:
    """`exp(x)` over its sum in each row, without overflow. A row with a NaN or +inf is all NaN.

    dtype: the result's, by default that of `x`.
    empty: fills a row that has nothing above -inf, instead of NaN. Its gradient is then 0.
    out: where to write. It may be `x`.
    """
    return _scan("softmax", x, axis, False, False, None, empty, dtype, out)


@keeps_layout
def log_softmax(
    x: Input,
    axis: int | None = LAST,
    *,
    dtype: DTypeLike = None,
    empty: float | None = None,
    out: Input = None,
) -> Any:
    """The logarithm of `softmax`, which stays exact where that would underflow."""
    return _scan("log_softmax", x, axis, False, False, None, empty, dtype, out)
