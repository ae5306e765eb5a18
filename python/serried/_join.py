"""Joining tensors and splitting them."""

from collections.abc import Iterable, Sequence
from typing import Any, overload

from serried._batch import Batch
from serried._inputs import is_listing
from serried._layouts import count_of, dtype_of, framework_of, new, rows_and_features
from serried._libraries import Array, DTypeLike, check_gives_values, is_frame, without_labels
from serried._lookup import Lookup
from serried._ragged import Ragged
from serried._record import Derivative, Operator, runner
from serried._rows import as_operator
from serried._tracing import numbers_in, traceable

__all__ = ["concat", "split", "stack", "unstack"]


class Concat(Operator):
    name = "concat"
    gradients = ("xs",)

    xs: Any
    axis: int | None
    dtype: DTypeLike
    out: Any

    def _sizes(self) -> list[Any]:
        return [count_of(x) if self.axis is None else x.shape[self.axis] for x in self.xs]

    def result(self) -> Array:
        shape = [0] if self.axis is None else list(self.xs[0].shape)
        shape[self.axis or 0] = sum(self._sizes())
        return new(self.xs, shape, self.dtype)

    def derivatives(self, result: Array) -> Sequence[Derivative]:
        sizes, axis, dtype = self._sizes(), self.axis, dtype_of(result)
        return [
            Derivative(
                result,
                self.xs,
                lambda g: split(g, sizes, axis or 0),
                linear=lambda vs: concat(vs, axis, dtype=dtype),
            )
        ]


class Stack(Operator):
    name = "stack"
    gradients = ("xs",)

    xs: Any
    axis: int
    dtype: DTypeLike
    out: Array

    def result(self) -> Array:
        shape = list(self.xs[0].shape)
        shape.insert(self.axis % (len(shape) + 1), len(self.xs))
        return new(self.xs, shape, self.dtype)

    def derivatives(self, result: Array) -> Sequence[Derivative]:
        axis, dtype = self.axis, dtype_of(result)
        return [
            Derivative(
                result,
                self.xs,
                lambda g: unstack(g, axis),
                linear=lambda vs: stack(vs, axis, dtype=dtype),
            )
        ]


class Split(Operator):
    name = "split"
    gradients = ("x",)

    x: Array
    sections: Any
    axis: int
    out: Any

    def result(self) -> Batch:
        outer, length, features = rows_and_features(self.x, self.axis)
        if is_listing(self.sections):
            rest, holds = length - sum(self.sections) - 1, framework_of(self.x).holds
            sizes = [rest if holds(size == -1) else size for size in self.sections]
        else:
            sizes = [length // self.sections] * self.sections
        return Batch._of(tuple(new(self.x, (*outer, size, *features)) for size in sizes))

    def derivatives(self, result: Batch) -> Sequence[Derivative]:
        sections, axis = self.sections, self.axis
        return [
            Derivative(
                result, self.x, lambda gs: concat(gs, axis), (), lambda v: split(v, sections, axis)
            )
        ]


class Unstack(Operator):
    name = "unstack"
    gradients = ("x",)

    x: Array
    axis: int
    out: Any

    def result(self) -> Batch:
        outer, length, features = rows_and_features(self.x, self.axis)
        return Batch._of(tuple(new(self.x, (*outer, *features)) for _ in range(length)))

    def derivatives(self, result: Batch) -> Sequence[Derivative]:
        axis = self.axis
        return [
            Derivative(result, self.x, lambda gs: stack(gs, axis), (), lambda v: unstack(v, axis))
        ]


_concat, _stack, _split, _unstack = runner(Concat), runner(Stack), runner(Split), runner(Unstack)
_concat_ragged = traceable("concat_ragged")


@overload
def concat(
    xs: Batch, axis: int | None = ..., *, dtype: DTypeLike = ..., out: Array = ...
) -> Array: ...
@overload
def concat(
    xs: Iterable[Ragged | Lookup],
    axis: int | None = ...,
    *,
    dtype: DTypeLike = ...,
    out: Array | Ragged = ...,
) -> Ragged: ...
@overload
def concat(
    xs: Iterable[Any], axis: int | None = ..., *, dtype: DTypeLike = ..., out: Array | Ragged = ...
) -> Array: ...
def concat(
    xs: Iterable[Array] | Iterable[Ragged | Lookup],
    axis: int | None = 0,
    *,
    dtype: DTypeLike = None,
    out: Array | Ragged = None,
) -> Any:
    """Joins tensors along an axis that they have.

    xs: a Batch, a list of arrays or a list of Ragged, among which may be Lookups.
    axis: None flattens each array first. For Ragged inputs, 0 appends their rows and 1 joins row i
        with row i.
    dtype: the result's, to which inputs are converted as by `cast`. Mixed dtypes need it or `out`.
    out: written to and returned. The buffer of a Ragged must have room for all the inputs' buffers.
    """
    if not isinstance(xs, list | tuple | Batch) and is_listing(xs):
        xs = tuple(xs)
    if isinstance(xs, list | tuple) and xs and isinstance(xs[0], Ragged | Lookup):
        stored = [x.to_ragged(dtype=dtype) if isinstance(x, Lookup) else x for x in xs]
        return _concat_ragged(tuple(stored), axis, dtype, out)
    return _concat(xs, axis, dtype, out)


def stack(
    xs: Iterable[Array], axis: int = 0, *, dtype: DTypeLike = None, out: Array = None
) -> Array:
    """Joins tensors of one shape along a new axis. `dtype` and `out` are as for `concat`."""
    return _stack(xs, axis, dtype, out)


def split(
    x: Array,
    sections: int | Sequence[int],
    axis: int = 0,
    *,
    out: Batch | Sequence[Array | None] | None = None,
) -> Any:
    """Cuts a tensor along an axis, into a Batch of contiguous copies.

    sections: a count that divides the axis, or the parts' sizes with at most one -1.
    out: written to and returned. It has an array for each part, of any dtype, or None to skip it.
    """
    sections = without_labels(sections)
    if isinstance(sections, range) or getattr(sections, "ndim", 0) > 0 or is_frame(type(sections)):
        sections = _host_sizes(sections)
    return _split(x, sections, axis, out)


def unstack(x: Array, axis: int = 0, *, out: Batch | Sequence[Array | None] | None = None) -> Any:
    """A Batch with a contiguous copy of each place along an axis. `out` is as for `split`."""
    return _unstack(x, axis, out)


def _host_sizes(sections: Any) -> list[int]:
    with as_operator("split"):
        check_gives_values(sections, "sections")
    if "cuda" in str(getattr(sections, "device", "")).lower():
        raise TypeError("split: sections is on a GPU, and reading it would wait; pass a list")
    return list(sections) if isinstance(sections, range) else numbers_in(sections)
