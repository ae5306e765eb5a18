"""Quantiles and medians."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from serried._formulas import elementwise, row_sums
from serried._inputs import Input, is_listing
from serried._join import stack
from serried._layouts import (
    Sizes,
    elements_of,
    is_dense,
    new,
    precision,
    reduced_shape,
    with_elements,
)
from serried._libraries import Array
from serried._record import Derivative, Operator, runner
from serried._reduce import Axis, reduced_dtype
from serried._reduce import sum as row_sum
from serried._rows import PerRow

__all__ = ["median", "quantile"]


class Quantile(Operator):
    """With `in_parts`, a first axis holds the lower neighbours, the upper ones and the weights."""

    name = "quantile"
    gradients = ("x",)
    numbers: ClassVar = {"q": float}

    function: str
    x: Input
    q: Any
    is_per_row: bool
    axis: Axis
    method: str
    keepdims: bool
    skip_nan: bool
    empty: float | None
    in_parts: bool
    out: Array

    @property
    def title(self) -> str:
        return self.function

    @property
    def lost_gradients(self) -> tuple[str, ...]:
        return ("q",)

    @property
    def _q_axes(self) -> Sizes:
        if is_listing(self.q):
            return (len(self.q),)
        return tuple(self.q.shape) if is_dense(self.q) and not self.is_per_row else ()

    def result(self) -> Array:
        shape = (*self._q_axes, *reduced_shape(self.x, self.axis, self.keepdims))
        if self.in_parts:
            return new(self.x, (3, *shape), precision(self.x))
        is_like = "mean" if self.method in ("linear", "midpoint") else "max"
        return new(self.x, shape, reduced_dtype(is_like, self.x, None))

    def derivatives(self, result: Array) -> Sequence[Derivative]:
        function, is_per_row, axis, method = self.function, self.is_per_row, self.axis, self.method
        skip_nan, has_q_axis = self.skip_nan, bool(self._q_axes)

        def slopes(x: Any, q: Any) -> Iterator[dict[str, Any]]:
            """For each q, the arguments of `quantile_gradient` besides `x` and `g`."""
            options = is_per_row, axis, method, is_dense(x), skip_nan, None, True, None
            parts = _quantile(function, x, q, *options)
            for i in range(parts.shape[1] if has_q_axis else 1):
                lower, upper, weight = parts[:, i] if has_q_axis else parts
                ties = {"skips_nan": int(skip_nan), "of_magnitudes": 0}
                n_lower, n_upper = (
                    row_sums("count_ties", {"x": x}, ties | {"y": y}, "int64", lower.shape)
                    for y in (lower, upper)
                )
                neighbours = {"lower": lower, "upper": upper, "weight": weight}
                yield ties | neighbours | {"n_lower": n_lower, "n_upper": n_upper}

        def backward(g: Array, x: Any, q: Any) -> Any:
            def term(own: Array, shared: dict[str, Any]) -> list[Array]:
                shared = shared | {"g": own.reshape(shared["lower"].shape)}
                dtype = precision(x) if has_q_axis else None
                return elements_of(elementwise("quantile_gradient", {"x": x}, shared, dtype))

            def added(a: list[Array], b: list[Array]) -> list[Array]:
                return list(map(operator.add, a, b))

            terms = map(term, g if has_q_axis else [g], slopes(x, q))
            return with_elements(x, functools.reduce(added, terms))

        def linear(direction: Any, x: Any, q: Any) -> Array:
            each = {"x": x, "g": direction}
            sums = [
                row_sum(elementwise("quantile_gradient", each, shared, precision(x)), axis)
                for shared in slopes(x, q)
            ]
            return stack(sums)

        if has_q_axis and not self._q_axes[0]:
            return []
        return [Derivative(result, self.x, backward, (self.x, self.q), linear)]


_quantile = runner(Quantile)


def quantile(
    x: Input,
    q: Any,
    axis: Axis = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    skip_nan: bool = False,
    empty: float | None = None,
    out: Array = None,
) -> Array:
    """The value that a share `q` of each row lies below, as NumPy defines it.

    x: a dense array, a Ragged, a Padded, a Lookup, a Batch or a list of arrays.
    q: from 0 to 1. A sequence or a vector adds a leading axis to the result, and a `per_row` of
        `[rows]` or `[rows, *features]` gives each row its own.
    axis: for a dense array, the axis or axes that make a row. None means all.
    method: linear, lower, higher, nearest or midpoint. Under the first and the last, integers give
        float64.
    keepdims: leaves an axis of size 1 where one was reduced.
    skip_nan: NaNs count as absent. Otherwise a row with one gives NaN.
    empty: replaces the result of an empty row, which is NaN, or 0 in an integer dtype.
    out: an array of the result's shape and dtype to write to.
    """
    options = axis, method, keepdims, skip_nan, empty, False, out
    if isinstance(q, PerRow):
        return _quantile("quantile", x, q.values, True, *options)
    return _quantile("quantile", x, tuple(q) if is_listing(q) else q, False, *options)


def median(
    x: Input,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    skip_nan: bool = False,
    empty: float | None = None,
    out: Array = None,
) -> Array:
    """The middle value of each row, or the mean of the two. The options are those of `quantile`."""
    return _quantile("median", x, 0.5, False, axis, "linear", keepdims, skip_nan, empty, False, out)
