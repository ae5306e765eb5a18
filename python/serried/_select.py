"""Top-k and sort."""

import dataclasses
import typing
from collections.abc import Callable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    NamedTuple,
    Protocol,
    TypeAlias,
    overload,
)

from serried._cast import with_zeros_past_the_rows
from serried._inputs import Input, is_listing
from serried._layouts import (
    count_of,
    framework_of,
    is_dense,
    new,
    new_indices,
    new_like,
    rows_and_features,
)
from serried._libraries import Array, DTypeLike
from serried._lookup import Lookup
from serried._padded import Padded
from serried._ragged import Ragged
from serried._record import Derivative, Operator, runner
from serried._rows import LAST
from serried._take import derivative_of_distinct
from serried._typing import P, keeps_layout, packs_lists

__all__ = ["TopK", "argsort", "sort", "topk", "topk_mask"]

Count: TypeAlias = int | Sequence[int] | Array | None


if TYPE_CHECKING:  # whose TypeVar takes a default in every version of Python
    from typing_extensions import TypeVar

    Layout = TypeVar("Layout", default=Any)
else:
    Layout = typing.TypeVar("Layout")


class TopK(NamedTuple, Generic[Layout]):
    """The chosen values and their places in their rows, in one layout."""

    values: Layout
    indices: Layout


class _Selecting(Protocol[P]):
    __name__: str

    @overload
    def __call__(
        self, x: Ragged | Lookup | Sequence[Any], *args: P.args, **kwargs: P.kwargs
    ) -> TopK[Ragged]: ...
    @overload
    def __call__(self, x: Padded, *args: P.args, **kwargs: P.kwargs) -> TopK[Padded]: ...
    @overload
    def __call__(self, x: Any, *args: P.args, **kwargs: P.kwargs) -> TopK[Any]: ...


def _gives_pairs(function: Callable[Concatenate[Any, P], TopK]) -> _Selecting[P]:
    return function  # type: ignore[return-value]


def _selected(x: Any, k: Count, axis: Any, max_k: Any, *dtypes: DTypeLike) -> tuple[Any, ...]:
    """An unwritten result of top-k in each of the dtypes."""
    if isinstance(x, Ragged | Padded) and k is None and max_k is None:
        return tuple(new_like(x, dtype) for dtype in dtypes)
    outer, most, features = rows_and_features(x, axis)
    is_k_per_row, least = is_dense(k) or is_listing(k), framework_of(x).least
    for limit in (max_k, None if is_k_per_row else k):
        most = most if limit is None else least(most, limit)
    if is_dense(x):
        if not is_k_per_row:
            stays_0d = x.ndim == 0 and axis is not None and most == 1
            shape = () if stays_0d else (*outer, most, *features)
            return tuple(new(x, shape, dtype) for dtype in dtypes)
        outer, features = outer or features, ()
    if is_dense(x) or isinstance(x, Padded):
        lengths = new_indices(x, outer[0])
        return tuple(Padded._of(new(x, (*outer, most, *features), d), lengths) for d in dtypes)
    if isinstance(x, Ragged):
        size = least(x.buffer.shape[0], outer[0] * most)
    else:
        size = sum(least(count_of(array), most) for array in x)
    offsets, is_bounded = new_indices(x, outer[0] + 1), isinstance(x, Ragged) or is_k_per_row
    return tuple(Ragged._of(new(x, (size, *features), d), offsets, is_bounded) for d in dtypes)


class Select(Operator):
    name = "topk"
    gradients = ("x",)

    x: Input
    k: Count
    axis: int | None
    largest: bool
    sorted: bool
    max_k: int | None
    index_dtype: DTypeLike
    out: Any

    def result(self) -> tuple[Any, ...]:
        return _selected(self.x, self.k, self.axis, self.max_k, None, self.index_dtype)

    def run_for_gradient(self) -> tuple[Any, Any]:
        values, indices = self.run()
        result = with_zeros_past_the_rows(values), indices
        return result, result

    def derivatives(self, result: tuple[Any, Any]) -> Sequence[Derivative]:
        return [derivative_of_distinct(result[0], self.x, result[1], self.axis)]


class SelectMask(Operator):
    name = "topk_mask"

    x: Input
    k: Count
    axis: int | None
    largest: bool
    max_k: int | None
    dtype: DTypeLike
    out: Input

    def result(self) -> Any:
        return new_like(self.x, self.dtype)


class Sort(Operator):
    name = "sort"
    gradients = ("x",)

    x: Input
    axis: int | None
    descending: bool
    with_indices: bool
    out: Input

    def result(self) -> Any:
        dtypes = (None, "int64") if self.with_indices else (None,)
        results = _selected(self.x, None, self.axis, None, *dtypes)
        return results if self.with_indices else results[0]

    def run_for_gradient(self) -> tuple[Any, Any]:
        both = dataclasses.replace(self, with_indices=True).run()
        return both[0], both

    def derivatives(self, result: tuple[Any, Any]) -> Sequence[Derivative]:
        return [derivative_of_distinct(result[0], self.x, result[1], self.axis)]


class ArgSort(Operator):
    name = "argsort"

    x: Input
    axis: int | None
    descending: bool
    index_dtype: DTypeLike
    out: Input

    def result(self) -> Any:
        return _selected(self.x, None, self.axis, None, self.index_dtype)[0]


_topk, _topk_mask = runner(Select), runner(SelectMask)
_sort, _argsort = runner(Sort), runner(ArgSort)


@_gives_pairs
def topk(
    x: Input,
    k: Count,
    axis: int | None = LAST,
    *,
    largest: bool = True,
    sorted: bool = True,
    max_k: int | None = None,
    index_dtype: DTypeLike = "int64",
    out: tuple[Input, Input] | None = None,
) -> TopK:
    """Each row's k largest or smallest values, and their places in the row.

    Equal values keep their order, -0.0 equals +0.0, and every NaN ranks above +inf.

    x: a dense array, a Ragged, a Padded, a Batch or a list of arrays. A list gives a Ragged.
    k: a number or 0-d array, None for the whole row, or one for each row; a matrix then gives a
        Padded. A short row gives all it has, but a dense axis must hold a number k.
    axis: for a dense array. None flattens it.
    sorted: if false, the order of a row's results is unspecified.
    max_k: caps k, before any check. With an array k, the size and the speed depend on it.
    index_dtype: int32 or int64, for indices that are allocated.
    out: (values, indices) to write to. None allocates that one.
    """
    return TopK(*_topk(x, k, axis, largest, sorted, max_k, index_dtype, out))


@keeps_layout
def topk_mask(
    x: Input,
    k: Count,
    axis: int | None = LAST,
    *,
    largest: bool = True,
    max_k: int | None = None,
    dtype: DTypeLike = "bool",
    out: Input = None,
) -> Any:
    """The layout and shapes of `x`, with 1 where `topk` chooses an element and 0 elsewhere."""
    return _topk_mask(x, k, axis, largest, max_k, dtype, out)


@packs_lists
def sort(x: Input, axis: int | None = LAST, *, descending: bool = False, out: Input = None) -> Any:
    """Each row in order. It is stable in both directions, and ranks values as `topk` does."""
    return _sort(x, axis, descending, False, out)


@packs_lists
def argsort(
    x: Input,
    axis: int | None = LAST,
    *,
    descending: bool = False,
    index_dtype: DTypeLike = "int64",
    out: Input = None,
) -> Any:
    """The places in each row that `sort` takes its values from."""
    return _argsort(x, axis, descending, index_dtype, out)
