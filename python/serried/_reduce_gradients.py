"""The reducers' backward passes."""

import math
from typing import Any, NamedTuple

from serried._cast import cast
from serried._formulas import elementwise, row_sums
from serried._layouts import (
    Sizes,
    common_dtype,
    dtype_of,
    feature_count,
    first_of,
    framework_of,
    is_dense,
    outline,
    precision,
    reduced_axes,
    reduced_shape,
)
from serried._libraries import Array
from serried._padded import Padded
from serried._ragged import Ragged
from serried._record import Derivative
from serried._rows import LAST
from serried._tracing import traceable

# The modules of these two import this one.
_stats, _expand = traceable("stats"), traceable("expand")

_WITHOUT_GRADIENT = ("argmin", "argmax", "count_nonzero", "any", "all")


class Reducer(NamedTuple):
    """A reducer, and those of its options that its gradient depends on."""

    name: str
    axis: Any
    skip_nan: bool
    correction: float
    order: float

    @property
    def has_gradient(self) -> bool:
        return self.name not in _WITHOUT_GRADIENT

    @property
    def reads_result(self) -> bool:
        return self.name in ("min", "max", "norm", "logsumexp")

    def gradient(self, g: Array, x: Any, y: Array | None, accumulator: str) -> Any:
        """`y` is the result, if that was not rounded."""
        body, shared = self._slope(x, y, accumulator)
        return elementwise(body, {"x": x}, shared | {"g": g.reshape(self._row_shape(x))})

    def derivatives(self, result: Array, x: Any) -> list[Derivative]:
        if not self.has_gradient:
            return []
        if self.name in ("sum", "mean") and not self.skip_nan:
            return [self._of_total(result, x)]
        accumulator = precision((x, result))

        def backward(g: Array, x: Any, y: Array | None) -> Any:
            return self.gradient(g, x, y, accumulator)

        def linear(direction: Any, x: Any, y: Array | None) -> Array:
            body, shared = self._slope(x, y, accumulator)
            slopes = elementwise(body, {"x": x, "g": direction}, shared, accumulator)
            return self._statistics(slopes, ("sum",), accumulator, skip_nan=False)[0]

        saved = x, result if self.reads_result and dtype_of(result) == accumulator else None
        is_linear = self.name in ("sum", "mean", "min", "max")  # at least piece by piece
        return [Derivative(result, x, backward, saved, linear if is_linear else None)]

    def _of_total(self, result: Array, x: Any) -> Derivative:
        """A sum or a mean of all values needs none of them back, and no pass but `expand`."""
        dtype = common_dtype(x) or precision(x)

        def backward(g: Array, rows: Any) -> Any:
            is_whole = is_dense(rows)
            if is_whole or g.ndim > 1 + feature_count(rows):
                g = g.reshape(self._row_shape(rows))
            if self.name == "mean":
                each = {"x": g, "g": g, "n": self._count(rows)}
                g = elementwise("mean_gradient", each, {"skips_nan": 0}, dtype)
            elif dtype_of(g) != dtype:
                g = cast(g, dtype)
            if is_whole:
                return framework_of(g).broadcast(g, rows.shape)
            return _expand(g, rows, LAST, None)

        def linear(direction: Any, _: Any) -> Array:
            return self._statistics(direction, (self.name,), precision(direction), empty=0)[0]

        return Derivative(result, x, backward, (outline(x),), linear)

    def _row_shape(self, x: Any) -> Sizes:
        return reduced_shape(x, self.axis, is_dense(x))

    def _statistics(
        self, x: Any, names: tuple[str, ...], dtype: str, skip_nan: bool = True, empty: Any = None
    ) -> Any:
        """Each has `_row_shape`. NaNs are skipped only if the reducer skipped them too."""
        skips = skip_nan and self.skip_nan
        options = is_dense(x), dtype, skips, empty, self.correction, self.order
        return _stats(names, x, self.axis, *options, None)

    def _summed(self, body: str, x: Any, dtype: str, **shared: Any) -> Array:
        shared["skips_nan"] = int(self.skip_nan)
        return row_sums(body, {"x": x}, shared, dtype, self._row_shape(x))

    def _count(self, x: Any) -> Array:
        """Of the values that are not skipped."""
        if not self.skip_nan and isinstance(x, Ragged | Padded):
            return x.lengths[(..., *[None] * feature_count(x))]
        if not self.skip_nan and is_dense(x):
            length = math.prod(x.shape[axis] for axis in reduced_axes(x, self.axis))
            return framework_of(x).full(x, (), "int64", length)
        return self._summed("count_present", x, "int64")

    def _slope(self, x: Any, y: Array | None, accumulator: str) -> tuple[str, dict[str, Any]]:
        """The body that gives the gradient, and its arguments besides `x` and `g`."""
        body, shared = self._unmasked_slope(x, y, accumulator)
        return body, shared | {"skips_nan": int(self.skip_nan)}

    def _unmasked_slope(
        self, x: Any, y: Array | None, accumulator: str
    ) -> tuple[str, dict[str, Any]]:
        match self.name:
            case "sum":
                ones = framework_of(x).full(first_of(x), self._row_shape(x), "uint8", 1)
                return "mean_gradient", {"n": ones}
            case "mean":
                return "mean_gradient", {"n": self._count(x)}
            case "prod":
                nonzero = elementwise("zeros_to_ones", {"x": x}, {})
                # It may be out of range where its quotient by a factor is not.
                (rest,) = self._statistics(nonzero, ("prod",), "float64")
                zeros = self._summed("count_zeros", x, "int64")
                return "product_gradient", {"rest": rest, "zeros": zeros}
            case "var" | "std":
                mean, std = self._statistics(x, ("mean", "std"), accumulator)
                numbers = {"correction": float(self.correction), "is_std": int(self.name == "std")}
                moments = {"mean": mean, "std": std}
                moments["excess"] = self._summed("deviations", x, accumulator, **moments)
                return "spread_gradient", {"n": self._count(x), **moments, **numbers}
        if y is None:  # it was rounded
            (y,) = self._statistics(x, (self.name,), accumulator)
        shared = {"y": y.reshape(self._row_shape(x))}
        if self.name == "logsumexp":
            total = self._summed("logsumexp_shares", x, accumulator, **shared)
            return "logsumexp_gradient", shared | {"total": total}
        if self.name == "norm" and not math.isinf(self.order):
            body = "norm_gradient" if self.order in (0, 1, 2) else "p_norm_gradient"
            return body, shared | {"order": float(self.order)}
        shared["of_magnitudes"] = int(self.name == "norm")
        return "extreme_gradient", shared | {"n": self._summed("count_ties", x, "int64", **shared)}
