"""What records do with arguments and results of any layout, in whichever framework."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias

from serried._batch import Batch
from serried._inputs import is_listing
from serried._libraries import Array, DTypeLike, dtype_name, library_of, library_of_type
from serried._padded import Padded
from serried._ragged import Ragged
from serried._record import Operator
from serried._rows import LAST

Size: TypeAlias = Any
"""An int, or a tracer's symbol for one."""

Sizes: TypeAlias = tuple[Size, ...]


class Framework(Protocol):
    """The little that records need besides serried's operators. New arrays lie beside `like`."""

    def empty(self, like: Array, shape: Sequence[Size], dtype: str) -> Array: ...
    def full(self, like: Array, shape: Sequence[Size], dtype: str, value: Size) -> Array: ...
    def arange(self, like: Array, first: Size, end: Size, dtype: str) -> Array: ...
    def broadcast(self, array: Array, shape: Sequence[Size]) -> Array: ...
    def complex_from_pairs(self, pairs: Array) -> Array: ...
    def is_contiguous(self, array: Array) -> bool: ...
    def least(self, a: Size, b: Size) -> Size: ...

    def outline(self, like: Array, shape: Sequence[Size]) -> Array:
        """Bytes of no given value, which take no memory."""

    def sparse(self, ids: Array, values: Array, shape: Sequence[Size]) -> Array:
        """Entry `ids[i]` has `values[i]` added to it."""

    def holds(self, condition: Any) -> bool:
        """False too if the tracer cannot know."""

    def require(self, condition: Any, message: str) -> None:
        """Checked when the graph runs, if the tracer cannot know."""

    def unknown_size(self) -> Size:
        """One that depends on values."""

    def run(self, call: Operator, rows: Any) -> Any:
        """For a record that has no binding to notice that `rows` are being traced."""


FRAMEWORKS: dict[str, Framework] = {}
"""By the name of the array library, whose plug-in registers it."""


def framework_of(x: Any) -> Framework:
    return FRAMEWORKS[library_of(first_of(x)).name]


def is_dense(x: Any) -> bool:
    return hasattr(x, "shape")


def elements_of(x: Any) -> list[Array]:
    """The arrays that hold its values, without offsets or lengths."""
    if isinstance(x, Ragged):
        return [x._values]
    if isinstance(x, Padded):
        return [x._data]
    if is_dense(x) or not is_listing(x):
        return [x]
    return [array for member in x for array in elements_of(member)]


def first_of(x: Any) -> Array:
    if isinstance(x, Ragged):
        return x._values
    return x if is_dense(x) else elements_of(x)[0]


def map_elements(change: Callable[[Array], Any], x: Any) -> Any:
    """The same rows, over what `change` makes of each array of elements."""
    if isinstance(x, (Ragged, Padded)):
        return x._holding(change(first_of(x)))
    if is_dense(x) or not is_listing(x):
        return change(x)
    members = tuple([map_elements(change, member) for member in x])
    return Batch._of(members) if isinstance(x, Batch) else members


WITHOUT_ARRAYS = frozenset((int, bool, float, str, type(None), type(LAST)))


def map_arrays(change: Callable[[Any], Any], x: Any) -> Any:
    """`change` gets all that may be an array, offsets and lengths too. Lists become tuples."""
    if type(x) in WITHOUT_ARRAYS:
        return x
    if isinstance(x, Ragged):
        return Ragged._of(change(x._values), change(x._offsets), x._is_bounded)
    if isinstance(x, Padded):
        return Padded._of(change(x._data), change(x._lengths))
    if is_dense(x) or not is_listing(x):
        return change(x)
    members = tuple([map_arrays(change, member) for member in x])
    return Batch._of(members) if isinstance(x, Batch) else members


def with_elements(x: Any, arrays: Iterable[Array]) -> Any:
    remaining = iter(arrays)
    return map_elements(lambda _: next(remaining), x)


def outline(x: Any, without_axes: int = 0) -> Any:
    """The rows and shapes of `x`, less its last axes, for a backward pass that needs no values."""
    make = framework_of(x).outline
    return map_elements(lambda array: make(array, array.shape[: array.ndim - without_axes]), x)


def count_of(array: Array) -> Size:
    return math.prod(array.shape)


def dtype_of(x: Any, chosen: DTypeLike = None) -> str:
    """That of its first array, unless a dtype or an array that has one is `chosen`."""
    if chosen is None:
        return dtype_name(first_of(x).dtype)
    return dtype_name(chosen.dtype if library_of_type(chosen.__class__) else chosen)


def common_dtype(x: Any) -> str | None:
    dtypes = {array.dtype for array in elements_of(x)}
    return dtype_name(dtypes.pop()) if len(dtypes) == 1 else None


def precision(x: Any) -> str:
    """What arithmetic on it is done in."""
    is_wide = any(dtype_name(array.dtype) == "float64" for array in elements_of(x))
    return "float64" if is_wide else "float32"


def feature_count(x: Any) -> int:
    """How many axes follow the places of a Ragged or a Padded. Other layouts have none."""
    if isinstance(x, Ragged):
        return int(x._values.ndim) - 1
    return int(x._data.ndim) - 2 if isinstance(x, Padded) else 0


def rows_and_features(x: Any, axis: int | None = -1) -> tuple[Sizes, Size, Sizes]:
    """The axes that number the rows, the longest possible row, and the features."""
    if is_listing(x):
        return (len(x),), sum(map(count_of, x)), ()
    shape = tuple(first_of(x).shape)
    if isinstance(x, Ragged):
        return (x.offsets.shape[0] - 1,), shape[0], shape[1:]
    if isinstance(x, Padded):
        return shape[:1], shape[1], shape[2:]
    if axis is None or not shape:
        return (), math.prod(shape), ()
    return shape[:axis], shape[axis], shape[axis % len(shape) + 1 :]


def reduced_axes(x: Array, axis: Any) -> list[int]:
    listed = range(x.ndim) if axis is None else axis if is_listing(axis) else [axis]
    return [int(each) % x.ndim for each in listed if x.ndim > 0]


def reduced_shape(x: Any, axis: Any, keepdims: bool) -> Sizes:
    if not is_dense(x):
        outer, _, features = rows_and_features(x)
        return (*outer, *(1,) * bool(keepdims), *features)
    axes = reduced_axes(x, axis)
    return tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes)


def new(x: Any, shape: Sequence[Size], dtype: DTypeLike = None) -> Array:
    """Beside `x`, and by default of its dtype."""
    return framework_of(x).empty(first_of(x), shape, dtype_of(x, dtype))


def new_indices(x: Any, count: Size) -> Array:
    return new(x, (count,), "int64")


def new_like(x: Any, dtype: DTypeLike = None, features: Sizes = ()) -> Any:
    """In the rows and shapes of `x`, with more features."""
    result = map_elements(lambda array: new(array, (*array.shape, *features), dtype), x)
    return Batch._of(tuple(result)) if is_listing(x) else result


def new_ragged(
    x: Any, dtype: DTypeLike = None, size: Size = None, rows: Size = None, is_bounded: bool = True
) -> Ragged:
    """By default with room for all rows and places of `x`."""
    outer, longest, features = rows_and_features(x)
    if size is None:
        size = longest if isinstance(x, Ragged) or is_listing(x) else math.prod(outer) * longest
    count = math.prod(outer) if rows is None else rows
    return Ragged._of(new(x, (size, *features), dtype), new_indices(x, count + 1), is_bounded)
