"""Reductions: one value for each row and feature."""

import builtins
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from serried import _core
from serried._inputs import Input
from serried._layouts import dtype_of, new, reduced_shape
from serried._libraries import Array, DTypeLike, check_iterable
from serried._record import Derivative, Operator, runner
from serried._reduce_gradients import Reducer
from serried._rows import as_operator

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "logsumexp", "max", "mean", "min", "norm",
    "prod", "stats", "std", "sum", "var",
]  # fmt: skip

Axis: TypeAlias = int | Sequence[int] | None
Function = TypeVar("Function")

_ARGUMENTS = """

    x: a dense array, a Ragged, a Padded, a Lookup, a Batch or a list of arrays.
    axis: for a dense array, the axis or axes that make a row. None means all.
    keepdims: leaves an axis of size 1 where one was reduced.
    dtype: the result's dtype. It widens the accumulator if it is wider.
    skip_nan: NaNs count as absent.
    empty: replaces the result of an empty row.
    out: an array of the result's shape and dtype to write to.
    """


def reduced_dtype(reducer: str, x: Any, chosen: DTypeLike) -> DTypeLike:
    return _core.reduced_dtype(reducer, dtype_of(x)) if chosen is None else chosen


class _Reducing(Operator):
    gradients = ("x",)

    reducer: Any
    x: Input
    axis: Axis
    keepdims: bool
    dtype: DTypeLike
    skip_nan: bool
    empty: float | None
    correction: float
    ord: float
    out: Any

    def _result_of(self, reducer: str) -> Array:
        dtype = reduced_dtype(reducer, self.x, self.dtype)
        return new(self.x, reduced_shape(self.x, self.axis, self.keepdims), dtype)

    def _derivatives_of(self, name: str, result: Array) -> list[Derivative]:
        reducer = Reducer(name, self.axis, self.skip_nan, self.correction, self.ord)
        return reducer.derivatives(result, self.x)


class Reduce(_Reducing):
    name = "reduce"

    @property
    def title(self) -> str:
        return str(self.reducer)

    def result(self) -> Array:
        return self._result_of(self.reducer)

    def derivatives(self, result: Array) -> Sequence[Derivative]:
        return self._derivatives_of(self.reducer, result)


class Stats(_Reducing):
    """`reducer` holds several names."""

    name = "stats"

    def result(self) -> tuple[Array, ...]:
        return tuple(map(self._result_of, self.reducer))

    def derivatives(self, result: tuple[Array, ...]) -> Sequence[Derivative]:
        return [one for each in map(self._derivatives_of, self.reducer, result) for one in each]


_reduce = runner(Reduce)
_stats: Callable[..., Any] = runner(Stats)


class Reduction(Protocol):
    def __call__(
        self,
        x: Input,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dtype: DTypeLike = None,
        skip_nan: bool = False,
        empty: float | None = None,
        out: Array = None,
    ) -> Array: ...


class Spread(Protocol):
    def __call__(
        self,
        x: Input,
        axis: Axis = None,
        *,
        correction: float = 0,
        keepdims: bool = False,
        dtype: DTypeLike = None,
        skip_nan: bool = False,
        empty: float | None = None,
        out: Array = None,
    ) -> Array: ...


def _named(function: Function, name: str, summary: str) -> Function:
    for attribute, text in ("name", name), ("qualname", name), ("doc", summary + _ARGUMENTS):
        setattr(function, f"__{attribute}__", text)
    return function


def _reduction(name: str, summary: str) -> Reduction:
    def reduction(
        x: Input,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dtype: DTypeLike = None,
        skip_nan: bool = False,
        empty: float | None = None,
        out: Array = None,
    ) -> Array:
        return _reduce(name, x, axis, keepdims, dtype, skip_nan, empty, 0, 2, out)

    return _named(reduction, name, summary)


def _spread(name: str, summary: str) -> Spread:
    def spread(
        x: Input,
        axis: Axis = None,
        *,
        correction: float = 0,
        keepdims: bool = False,
        dtype: DTypeLike = None,
        skip_nan: bool = False,
        empty: float | None = None,
        out: Array = None,
    ) -> Array:
        return _reduce(name, x, axis, keepdims, dtype, skip_nan, empty, correction, 2, out)

    return _named(spread, name, f"{summary}, over n - correction; NaN if that is not positive.")


sum = _reduction("sum", "The sum of each row; 0 if it is empty.")
prod = _reduction("prod", "The product of each row; 1 if it is empty.")
mean = _reduction("mean", "The mean of each row; NaN if it is empty.")
min = _reduction("min", "The least value of each row; +inf or the integer's limit if it is empty.")
max = _reduction("max", "The greatest value of each row; -inf or the integer's limit if empty.")
argmin = _reduction("argmin", "Where in each row its first least value is; -1 if it is empty.")
argmax = _reduction("argmax", "Where in each row its first greatest value is; -1 if it is empty.")
any = _reduction("any", "Whether each row has a value that is not zero.")
all = _reduction("all", "Whether each row has no zero.")
count_nonzero = _reduction("count_nonzero", "How many of each row's values are not zero.")
logsumexp = _reduction("logsumexp", "log(sum(exp(row))) without overflow; -inf if it is empty.")
var = _spread("var", "The variance of each row")
std = _spread("std", "The standard deviation of each row")


def norm(
    x: Input,
    axis: Axis = None,
    *,
    ord: float = 2,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    skip_nan: bool = False,
    empty: float | None = None,
    out: Array = None,
) -> Array:
    return _reduce("norm", x, axis, keepdims, dtype, skip_nan, empty, 0, ord, out)


_named(norm, "norm", "Each row's vector norm of order 0, any p > 0, inf or -inf; 0 if it is empty.")


_OPTIONS: dict[str, Any] = {
    "keepdims": False, "dtype": None, "skip_nan": False, "empty": None, "correction": 0, "ord": 2,
}  # fmt: skip


def ordered_options(options: dict[str, Any]) -> list[Any]:
    """The keywords of `stats`, with their defaults, as the record has them."""
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise TypeError(f"stats: got an unexpected keyword argument '{unknown[0]}'")
    return [options.get(name, default) for name, default in _OPTIONS.items()]


def stats(
    x: Input,
    names: Iterable[str],
    axis: Axis = None,
    *,
    out: Sequence[Array] | None = None,
    **options: Any,
) -> tuple[Array, ...]:
    """Several reductions in one pass: `mean, peak = stats(x, ("mean", "max"))`.

    Each result is what the reduction of that name gives with the same `options`. `out` has one
    array, or None, for each name.
    """
    with as_operator("stats"):
        check_iterable(names, "names")
        chosen = tuple(names)
    if isinstance(names, str) or not builtins.all(isinstance(name, str) for name in chosen):
        raise TypeError(f"stats: names is {names!r}, but must be a sequence of reducers' names")
    if out is not None and not isinstance(out, tuple | list):
        raise TypeError(f"stats: out has type {type(out).__name__}, but must be a tuple")
    results: tuple[Array, ...] = _stats(chosen, x, axis, *ordered_options(options), out)
    return results
