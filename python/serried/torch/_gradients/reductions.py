"""Gradients of the reducers."""

import math
from dataclasses import dataclass
from typing import Any

import torch

import serried as sr
from serried.torch._gradients.attach import attach
from serried.torch._gradients.formulas import elementwise, precision, row_sums
from serried.torch._layouts import elements_of, feature_count, outline
from serried.torch._shapes import reduced_axes, reduced_shape

_SIGN = "(x > 0 ? 1 : x < 0 ? -1 : x)"


@dataclass(frozen=True)
class _Reducer:
    """A reducer and its options. What it computes for each row has `row_shape`."""

    name: str
    axis: Any
    skip_nan: bool
    correction: float
    order: float
    row_shape: tuple[Any, ...]
    accumulator: torch.dtype

    def masked(self, expression: str) -> str:
        return f"isnan(x) ? 0 : ({expression})" if self.skip_nan else expression

    def statistics(self, x: Any, *names: str) -> tuple[torch.Tensor, ...]:
        """Unrounded, and whatever `empty` was."""
        return sr.stats(
            x,
            names,
            self.axis,
            keepdims=isinstance(x, torch.Tensor),
            dtype=self.accumulator,
            skip_nan=self.skip_nan,
            correction=self.correction,
            ord=self.order,
        )

    def count(self, x: Any, condition: str = "1", **per_row: Any) -> Any:
        """Of the values that are present and meet the condition."""
        if condition == "1" and not self.skip_nan:
            if isinstance(x, sr.Ragged | sr.Padded):
                return x.lengths[(..., *[None] * feature_count(x))]
            if isinstance(x, torch.Tensor):
                length = math.prod(x.shape[axis] for axis in reduced_axes(x, self.axis))
                return x.new_full((), length, dtype=torch.int64)
        return row_sums(self.masked(condition), {"x": x}, per_row, torch.int64, self.row_shape)

    def derivative(self, x: Any, y: torch.Tensor | None) -> tuple[str, dict[str, Any]]:
        """The gradient as an expression of `x` and `g`, and the other names in that."""
        match self.name:
            case "sum":
                return "g", {}
            case "mean":
                return "g / n", {"n": self.count(x)}
            case "prod":
                return self._of_product(x)
            case "var" | "std":
                return self._of_spread(x)
        y = self.statistics(x, self.name)[0] if y is None else y.reshape(self.row_shape)
        if self.name == "logsumexp":
            return "x == -INFINITY ? 0 : g * exp(x - y)", {"y": y}
        if self.name != "norm":
            return self._shared_by_ties(x, "x", "g", y)
        if math.isinf(self.order):
            return self._shared_by_ties(x, "fabs(x)", f"{_SIGN} * g", y)
        if self.order in (0, 1, 2):
            return ("0", f"{_SIGN} * g", "y == 0 ? 0 : g * (x / y)")[int(self.order)], {"y": y}
        power = f"x == 0 || y == 0 ? 0 : {_SIGN} * g * pow(fabs(x) / y, order - 1)"
        return power, {"y": y, "order": self.order}

    def _shared_by_ties(
        self, x: Any, key: str, gradient: str, y: torch.Tensor
    ) -> tuple[str, dict[str, Any]]:
        is_extreme = f"({key} == y || isnan(x))"
        return f"{is_extreme} ? {gradient} / n : 0", {"y": y, "n": self.count(x, is_extreme, y=y)}

    def _of_product(self, x: Any) -> tuple[str, dict[str, Any]]:
        (rest,) = self.statistics(elementwise("x == 0 ? 1 : x", {"x": x}, {}), "prod")
        expression = "zeros == 0 ? g * (rest / x) : zeros == 1 && x == 0 ? g * rest : 0"
        return expression, {"rest": rest, "zeros": self.count(x, "x == 0")}

    def _of_spread(self, x: Any) -> tuple[str, dict[str, Any]]:
        mean, std = self.statistics(x, "mean", "std")
        slope = "2 * g" if self.name == "var" else "(std == 0 ? 0 : g / std)"
        return (
            f"n <= correction ? 0 : {slope} * (x - mean) / (n - correction)",
            {"mean": mean, "std": std, "n": self.count(x), "correction": self.correction},
        )

    def backward(self, g: torch.Tensor, x: Any, y: torch.Tensor | None) -> Any:
        expression, per_row = self.derivative(x, y)
        per_row["g"] = g.reshape(self.row_shape)
        return elementwise(self.masked(expression), {"x": x}, per_row)

    def along(self, direction: Any, x: Any, y: torch.Tensor | None) -> Any:
        """The derivative in that direction, for reducers that are linear piece by piece."""
        expression, per_row = self.derivative(x, y)
        each = {"x": x, "g": direction}
        return row_sums(self.masked(expression), each, per_row, self.accumulator, self.row_shape)


def _attach_total(result: torch.Tensor, x: Any, reducer: _Reducer) -> None:
    """A sum or a mean of all values needs none of them back, and no pass but `expand`."""
    dtypes = {t.dtype for t in elements_of(x)}
    dtype = dtypes.pop() if len(dtypes) == 1 else precision(x)

    def backward(g: torch.Tensor, rows: Any) -> Any:
        g = g.reshape(reducer.row_shape)
        if reducer.name == "mean":
            g = elementwise("g / n", {"g": g, "n": reducer.count(rows)}, {}, dtype)
        elif g.dtype != dtype:
            g = sr.cast(g, dtype)
        return g.expand(rows.shape) if isinstance(rows, torch.Tensor) else sr.expand(g, rows)

    def linear(direction: Any, rows: Any) -> Any:
        total = getattr(sr, reducer.name)
        return total(direction, reducer.axis, dtype=precision(direction), empty=0)

    attach(result, x, backward, (outline(x),), linear=linear)


def reduce(result: torch.Tensor, name: str, x: Any, options: tuple[Any, ...]) -> None:
    if name in ("argmin", "argmax", "count_nonzero", "any", "all"):
        return
    axis, _, _, skip_nan, _, correction, order = options
    row_shape = reduced_shape(x, axis, isinstance(x, torch.Tensor))
    reducer = _Reducer(
        name, axis, skip_nan, float(correction), float(order), row_shape, precision((x, result))
    )
    if name in ("sum", "mean") and not skip_nan:
        _attach_total(result, x, reducer)
        return
    is_useful = name in ("min", "max", "norm", "logsumexp") and result.dtype == reducer.accumulator
    is_linear = name in ("sum", "mean", "min", "max")
    attach(
        result,
        x,
        reducer.backward,
        (x, result if is_useful else None),
        linear=reducer.along if is_linear else None,
        name=name,
    )


def stats(results: Any, names: tuple[str, ...], x: Any, options: tuple[Any, ...]) -> None:
    for result, name in zip(results, names, strict=True):
        reduce(result, name, x, options)
