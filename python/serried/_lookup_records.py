"""The operators that read a Lookup where it lies: the reducers, `dot`, and its copy."""

from collections.abc import Sequence
from typing import Any, overload

from serried._cast import cast
from serried._filter import expand
from serried._formulas import in_summable_parts
from serried._layouts import dtype_of, first_of, new, precision, reduced_shape
from serried._libraries import Array, DTypeLike, without_labels
from serried._lookup import Lookup, as_factor
from serried._lookup_gradients import Parts, Wanted, product, reducer_derivatives
from serried._padded import Padded
from serried._ragged import Ragged
from serried._record import Derivative, Operator, runner
from serried._reduce import Axis, reduced_dtype, sum
from serried._reduce_gradients import Reducer
from serried._tracing import wants_gradient

__all__ = ["dot"]


class ReduceLookup(Operator):
    """`function` is a reducer, or "stats". The result and `out` are tuples."""

    name = "reduce_lookup"
    gradients = ("table", "weights")
    unread = ("reversal",)

    function: str
    table: Array
    ids: Ragged
    weights: Array
    reversal: Any
    names: Sequence[str]
    axis: Axis
    keepdims: bool
    dtype: DTypeLike
    skip_nan: bool
    empty: float | None
    correction: float
    ord: float
    out: Any

    @property
    def title(self) -> str:
        return self.function

    def result(self) -> tuple[Array, ...]:
        table = self.table
        shape = reduced_shape(self.ids._holding(table), None, self.keepdims)
        return tuple(new(table, shape, reduced_dtype(n, table, self.dtype)) for n in self.names)

    def derivatives(self, result: tuple[Array, ...]) -> Sequence[Derivative]:
        parts = Parts(self.table, self.ids, self.weights, self.reversal)
        reducers = (Reducer(n, None, self.skip_nan, self.correction, self.ord) for n in self.names)
        return [
            derivative
            for reducer, own in zip(reducers, result, strict=True)
            for derivative in reducer_derivatives(reducer, own, parts)
        ]


class LookUp(Operator):
    name = "look_up"
    title = "to_ragged"
    gradients = ("table", "weights")
    unread = ("reversal",)

    table: Array
    ids: Ragged
    weights: Array
    reversal: Any
    dtype: DTypeLike
    out: Ragged | None

    def result(self) -> Ragged:
        shape = (self.ids.buffer.shape[0], *self.table.shape[1:])
        return self.ids._holding(new(self.table, shape, self.dtype))

    def derivatives(self, result: Ragged) -> Sequence[Derivative]:
        parts = Parts(self.table, self.ids, self.weights, self.reversal)
        wanted, is_narrowed = Wanted.of(parts), dtype_of(result) != dtype_of(self.table)

        @in_summable_parts
        def backward(g: Ragged, *saved: Any) -> list[Array]:
            if wanted.weights or is_narrowed:  # and with zeros outside the rows
                g = cast(g, precision(g))
            return wanted.from_links(Parts(*saved), g.buffer)

        saved = wanted.saved(parts, wanted.weights)
        return [Derivative(result, wanted.sources(parts), backward, saved, is_composed=True)]


class Dot(Operator):
    """`x` is a table if there are `ids`."""

    name = "dot"
    gradients = ("x", "weights", "per_row")
    unread = ("reversal",)

    x: Any
    ids: Ragged | None
    weights: Array
    reversal: Any
    per_row: Array
    out: Any

    def result(self) -> Any:
        x, ids = self.x, self.ids
        if ids is None:
            return x._holding(new(self.per_row, first_of(x).shape[:-1]))
        return ids._holding(new(self.per_row, (ids.buffer.shape[0], *x.shape[1:-1])))

    def derivatives(self, result: Any) -> Sequence[Derivative]:
        return [self._of_stored(result) if self.ids is None else self._of_lookup(result, self.ids)]

    def _of_stored(self, result: Any) -> Derivative:
        wanted = wants_gradient(first_of(self.x)), wants_gradient(self.per_row)

        def backward(g: Any, x: Any, per_row: Array) -> list[Array]:
            each = first_of(cast(g, precision(g)))[..., None]
            gradients = [first_of(expand(per_row, x)) * each] if wanted[0] else []
            return [*gradients, sum(x._holding(first_of(x) * each))] if wanted[1] else gradients

        sources = [self.x] * wanted[0] + [self.per_row] * wanted[1]
        return Derivative(result, sources, backward, (self.x, self.per_row), is_composed=True)

    def _of_lookup(self, result: Ragged, ids: Ragged) -> Derivative:
        parts = Parts(self.x, ids, self.weights, self.reversal)
        wanted, of_per_row = Wanted.of(parts), wants_gradient(self.per_row)

        def backward(g: Ragged, per_row: Array, *saved: Any) -> list[Array]:
            own, real = Parts(*saved), precision(g)
            each = g.buffer if own.weights is None else cast(g, real).buffer
            factors = product(each, own.weights)
            gradients = [own.to_table_from_rows(per_row, factors)] if wanted.table else []
            if wanted.weights and own.weights.ndim < own.table.ndim:
                plain = _dot(own.table, own.ids, None, None, cast(per_row, real), None)
                gradients.append(own.summed_to_weights(plain.buffer * each))
            elif wanted.weights:
                gradients.append(own.copy(each, real).buffer * expand(per_row, own.ids).buffer)
            return [*gradients, own.row_sums(factors)] if of_per_row else gradients

        sources = wanted.sources(parts) + [self.per_row] * of_per_row
        return Derivative(result, sources, backward, (self.per_row, *parts), is_composed=True)


class AddSlopes(Operator):
    """Adds up a formula of src/rows/linking.h. Only backward passes call it."""

    name = "add_slopes"

    far: Array
    ids: Ragged
    weights: Array
    formula: str
    kind: str
    skips_nan: bool
    near: Array
    shares: Array

    def result(self) -> Array:
        if self.formula != "weight_slope":
            return new(self.near, self.near.shape)
        return new(self.near, (self.ids.buffer.shape[0], *self.near.shape[1:-1]))


_dot = runner(Dot)


@overload
def dot(x: Ragged | Lookup, per_row: Array, *, out: Any = ...) -> Ragged: ...
@overload
def dot(x: Padded, per_row: Array, *, out: Any = ...) -> Padded: ...
def dot(x: Lookup | Ragged | Padded, per_row: Array, *, out: Any = None) -> Any:
    """Each element's dot product with its row's entry of `per_row`, along the last feature axis.

    x: a Lookup, a Ragged or a Padded of floats. The result has its rows, and its other features. A
        Lookup gives a Ragged.
    per_row: `[rows, *features]`. The result has the dtype of `x`, or float32 if that is a 16-bit
        float and `per_row` has another dtype.
    """
    per_row = without_labels(per_row)
    if isinstance(x, Lookup):
        return _dot(*x._operands(False), as_factor(per_row, x.table), out)
    if not isinstance(x, (Ragged, Padded)):
        kind = type(x).__name__
        raise TypeError(f"dot: x has type {kind}, but must be a Lookup, a Ragged or a Padded")
    elements = x._values if isinstance(x, Ragged) else x._data
    return _dot(x, None, None, None, as_factor(per_row, elements), out)
