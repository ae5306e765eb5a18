"""Reading and writing rows at indices."""

import inspect
import itertools
import math
import traceback
import warnings
from collections.abc import Sequence
from typing import Any, overload

from serried._formulas import elementwise, in_summable_parts
from serried._inputs import Input, as_index_array, is_listing
from serried._join import concat, split
from serried._layouts import (
    Size,
    count_of,
    dtype_of,
    elements_of,
    feature_count,
    first_of,
    framework_of,
    is_dense,
    new,
    new_like,
    outline,
    rows_and_features,
    with_elements,
)
from serried._libraries import Array, Shape
from serried._links import Links
from serried._lookup import Lookup
from serried._padded import Padded
from serried._ragged import Ragged
from serried._record import Derivative, Operator, runner
from serried._reduce import sum as row_sum
from serried._rows import LAST

__all__ = ["flat_indices", "index_select", "put", "take"]


class Take(Operator):
    name = "take"
    gradients = ("x",)

    x: Any
    indices: Any
    axis: int | None
    one_each: bool | None
    out: Input

    def _indices_have_features(self) -> bool:
        x, indices = self.x, self.indices
        if not is_dense(indices):
            return (is_dense(x) and x.ndim == 2) or feature_count(indices) > 0
        outer, _, features = rows_and_features(x, self.axis)
        own = indices.ndim - len(features)
        if own not in (len(outer), len(outer) + 1) or self.one_each is False:
            return False
        if self.one_each or len(features) != 1 or own != len(outer):
            return True
        # Only these sizes tell the two readings apart. If they are unknown, they must differ.
        count, framework = indices.shape[own], framework_of(x)
        if framework.holds(count == features[0]):
            return True
        framework.require(
            count != features[0], "take: the indices fit both readings; pass one_each"
        )
        return False

    def result(self) -> Any:
        features = () if self._indices_have_features() else rows_and_features(self.x, self.axis)[2]
        return new_like(self.indices, dtype_of(self.x), features)

    def derivatives(self, result: Any) -> Sequence[Derivative]:
        x, axis = self.x, self.axis
        rank = (1 if axis is None else x.ndim) if is_dense(x) else 2 + feature_count(x)
        if is_dense(result) and result.ndim < rank:  # one for each row
            return [derivative_of_distinct(result, x, self.indices, axis)]
        features = first_of(result).ndim - first_of(self.indices).ndim
        along = axis % max(x.ndim, 1) if is_dense(x) and axis is not None else axis

        @in_summable_parts
        def backward(g: Any, indices: Any, rows: Any) -> Any:
            numbers, count = numbered(rows)
            return sum_by_number(g, take(numbers, indices, along, one_each=True), rows, count)

        def linear(v: Any, indices: Any, _: Any) -> Any:
            return take(v, indices, axis, one_each=features == 0)

        return [Derivative(result, x, backward, (self.indices, outline(x, features)), linear)]


class IndexSelect(Operator):
    name = "index_select"
    gradients = ("x",)

    x: Array
    ids: Array
    axis: int
    out: Array

    def result(self) -> Array:
        outer, _, features = rows_and_features(self.x, self.axis)
        return new(self.x, (*outer, *self.ids.shape, *features))

    def derivatives(self, result: Array) -> Sequence[Derivative]:
        axis = self.axis
        outer, size, features = rows_and_features(self.x, axis)

        @in_summable_parts
        def backward(g: Array, ids: Array) -> Array:
            flat = ids.reshape(-1)
            slices = g.reshape(math.prod(outer), flat.shape[0], math.prod(features))
            return _sums_by_key(slices.swapaxes(0, 1), flat, size).swapaxes(0, 1)

        def linear(v: Array, ids: Array) -> Array:
            return index_select(v, ids, axis)

        return [Derivative(result, self.x, backward, (self.ids,), linear)]


class Put(Operator):
    name = "put"
    gradients = ("values",)

    values: Input
    indices: Input
    like: Input
    axis: int | None
    fill: float
    out: Input

    def result(self) -> Any:
        return new_like(self.like, dtype_of(self.values))

    def derivatives(self, result: Any) -> Sequence[Derivative]:
        axis, one_each = self.axis, _is_one_each(self.values, self.indices)

        def backward(g: Any, indices: Any, rows: Any, _: Any) -> Any:
            return in_rows_of(rows, take(g, indices, axis, one_each=one_each))

        def linear(v: Any, indices: Any, _: Any, like: Any) -> Any:
            return put(v, indices, like, axis)

        saved = self.indices, outline(self.values), outline(self.like)
        return [Derivative(result, self.values, backward, saved, linear)]


class FlatIndices(Operator):
    name = "flat_indices"

    indices: Input
    like: Input
    out: Input

    def result(self) -> Any:
        return new_like(self.indices, "int64")


_take, _index_select, _put = runner(Take), runner(IndexSelect), runner(Put)
_flat_indices = runner(FlatIndices)


@overload
def take(
    x: Input,
    indices: Ragged | Lookup,
    axis: int | None = ...,
    *,
    one_each: bool | None = ...,
    out: Input = ...,
) -> Ragged: ...
@overload
def take(
    x: Input,
    indices: Padded,
    axis: int | None = ...,
    *,
    one_each: bool | None = ...,
    out: Input = ...,
) -> Padded: ...
@overload
def take(
    x: Input, indices: Any, axis: int | None = ..., *, one_each: bool | None = ..., out: Input = ...
) -> Any: ...
def take(
    x: Input,
    indices: Input,
    axis: int | None = LAST,
    *,
    one_each: bool | None = None,
    out: Input = None,
) -> Any:
    """The elements at those places of each row, in the layout of `indices`. -1 gives 0.

    indices: one for each row, as from `argmax`, or rows of their own. An index outside its row is
        refused on the CPU, and acts as -1 on a GPU.
    one_each: whether there is an index for each feature, or each takes a whole feature vector. By
        default their shape decides, with a warning where it fits both.
    """
    return _take(x, indices, axis, one_each, out)


def warn_of_two_readings(shape: Shape) -> None:
    """The bindings call this. The warning points at the first caller outside serried."""
    frames = traceback.walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    inside = itertools.takewhile(lambda name: name.partition(".")[0] == "serried", modules)
    warnings.warn(
        f"take: indices of shape {shape} are read as one for each row and feature, but could take "
        "whole feature vectors too; pass one_each=True or False, or use index_select",
        stacklevel=len(list(inside)) + 1,
    )


def index_select(
    x: Array, ids: Array | Sequence[Any] | int, axis: int = 0, *, out: Array = None
) -> Array:
    """The slices of a dense `x` along `axis` that `ids`, of any rank, name: NumPy's `take`.

    -1 gives zeros. Any other id outside the axis is refused on the host, and acts as -1 on a GPU.
    """
    is_one = isinstance(ids, int)
    chosen = as_index_array([ids] if is_one else ids, "index_select", "ids")
    return _index_select(x, chosen.reshape(()) if is_one else chosen, axis, out)


@overload
def put(
    values: Input,
    indices: Input,
    like: Ragged | Lookup,
    axis: int | None = ...,
    *,
    fill: float = ...,
    out: Input = ...,
) -> Ragged: ...
@overload
def put(
    values: Input,
    indices: Input,
    like: Padded,
    axis: int | None = ...,
    *,
    fill: float = ...,
    out: Input = ...,
) -> Padded: ...
@overload
def put(
    values: Input,
    indices: Input,
    like: Any,
    axis: int | None = ...,
    *,
    fill: float = ...,
    out: Input = ...,
) -> Any: ...
def put(
    values: Input,
    indices: Input,
    like: Input,
    axis: int | None = LAST,
    *,
    fill: float = 0,
    out: Input = None,
) -> Any:
    """The inverse of `take`: rows shaped as `like`, with `values` at `indices` and else `fill`.

    The indices of a row must differ. -1 is skipped.
    """
    return _put(values, indices, like, axis, fill, out)


@overload
def flat_indices(indices: Ragged | Lookup, like: Input, *, out: Input = ...) -> Ragged: ...
@overload
def flat_indices(indices: Padded, like: Input, *, out: Input = ...) -> Padded: ...
@overload
def flat_indices(indices: Any, like: Input, *, out: Input = ...) -> Any: ...
def flat_indices(indices: Input, like: Input, *, out: Input = None) -> Any:
    """From places in each row of `like` to int64 places in `like.values`. -1 stays."""
    return _flat_indices(indices, like, out)


def _is_one_each(taken: Any, indices: Any) -> bool:
    """Whether the indices have the features of what they take."""
    return bool(first_of(taken).ndim == first_of(indices).ndim)


def derivative_of_distinct(result: Any, x: Any, indices: Any, axis: int | None) -> Derivative:
    """For a result that is `take(x, indices, axis)`, with no index twice in a row."""
    one_each = _is_one_each(result, indices)
    return Derivative(
        result,
        x,
        lambda g, indices, rows: put(g, indices, rows, axis),
        (indices, outline(x)),
        lambda v, indices, _: take(v, indices, axis, one_each=one_each),
    )


def _counting_dtype(x: Any, count: Size) -> str:
    """Narrower numbers are quicker to move. A size that a graph does not know may be any."""
    return "int32" if framework_of(x).holds(count < 2**31 - 1) else "int64"


def numbered(rows: Any) -> tuple[Any, Size]:
    """Its elements numbered from 1, so that a gather gives 0 for none of them. And their count."""
    arrays = elements_of(rows)
    bounds = [0, *itertools.accumulate(map(count_of, arrays))]
    count = bounds[-1]
    numbers = framework_of(rows).arange(arrays[0], 1, count + 1, _counting_dtype(rows, count))
    parts = [numbers[a:b] for a, b in itertools.pairwise(bounds)] if is_listing(rows) else [numbers]
    shaped = (part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True))
    return with_elements(rows, shaped), count


def _flat(x: Any) -> Array:
    return concat(x, None) if is_listing(x) else first_of(x).reshape(-1)


def _sums_by_key(entries: Array, keys: Array, count: Size) -> Array:
    """Through Links, so that no atomics make the sums depend on timing."""
    return row_sum(Lookup(entries, Links._grouping(keys, count, False, entries)))


def sum_by_number(g: Any, numbers: Any, rows: Any, count: Size) -> Any:
    """For each of `count` numbers from 1 on, the sum of the entries of `g` that have it."""
    flat_numbers = _flat(numbers)
    width = math.prod(first_of(g).shape[first_of(numbers).ndim :])
    entries = _flat(g).reshape(flat_numbers.shape[0], width)
    flat = _sums_by_key(entries, flat_numbers - 1, count).reshape(-1)
    return split(flat, list(map(count_of, rows))) if is_listing(rows) else flat


def laid_into(rows: Any, x: Any, starts: Array = None) -> Any:
    """Each of `rows` filled from that row of `x`, from its start on, and then with zeros."""
    lengths = x.lengths
    if starts is None:
        starts = framework_of(x).full(lengths, lengths.shape, "uint8", 0)
    each = {"rows": outline(rows, feature_count(rows))}
    return take(
        x, elementwise("shifted_places", each, {"start": starts, "length": lengths}, "int64")
    )


def in_rows_of(rows: Any, x: Any) -> Any:
    """`x`, which has the layout and lengths of `rows`, at the places that those have."""
    if isinstance(x, Ragged):
        same_indices, axis = x.offsets is rows.offsets, 0
    elif isinstance(x, Padded):
        same_indices, axis = x.lengths is rows.lengths, 1
    else:
        return x
    same_size = first_of(x).shape[axis] == first_of(rows).shape[axis]
    return x if same_indices and framework_of(x).holds(same_size) else laid_into(rows, x)
