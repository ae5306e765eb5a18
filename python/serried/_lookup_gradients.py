"""The backward passes of operators on a Lookup. A record has one in four parts.

table: the array.
ids: a Ragged.
weights: an array in the places of the ids, or None.
reversal: how a gradient gets back to the table. That is the transposed ids and their places; the
    row of each entry, where none is in two; SPARSE; or None, to transpose when needed.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from serried._cast import cast
from serried._formulas import elementwise
from serried._layouts import dtype_of, framework_of, outline, precision
from serried._libraries import Array
from serried._link_records import invert_order, list_sparse, reorder
from serried._links import transposed
from serried._lookup import as_factor
from serried._ragged import Ragged
from serried._record import Derivative, Pass
from serried._reduce import sum as total
from serried._reduce_gradients import Reducer
from serried._take import index_select
from serried._tracing import traceable, wants_gradient

# The module of these four imports this one.
_reduce_lookup, _look_up = traceable("reduce_lookup"), traceable("look_up")
_dot, _add_slopes = traceable("dot"), traceable("add_slopes")


def _in_dtype(x: Array, dtype: str) -> Array:
    return x if dtype_of(x) == dtype else cast(x, dtype)


def _contiguous(x: Array, dtype: str) -> Array:
    return x if dtype_of(x) == dtype and framework_of(x).is_contiguous(x) else cast(x, dtype)


def _sums(table: Array, ids: Ragged, weights: Array) -> Array:
    options = None, False, None, False, None, 0, 2, None
    return _reduce_lookup("sum", table, ids, as_factor(weights, table), None, ("sum",), *options)[0]


def _with_axes(x: Array, rank: int) -> Array:
    return x.reshape(*x.shape, *[1] * (rank - x.ndim))


def product(a: Array, b: Array) -> Array:
    """Of arrays for each link, either of which may lack the other's last axes, or be None."""
    if a is None or b is None:
        return b if a is None else a
    rank = max(a.ndim, b.ndim)
    return _with_axes(a, rank) * _with_axes(b, rank)


class Parts(NamedTuple):
    table: Array
    ids: Ragged
    weights: Array
    reversal: Any

    @property
    def _is_sparse(self) -> bool:
        return isinstance(self.reversal, str)

    def _transposed(self, weights: Array) -> tuple[Ragged, Array, Array]:
        """The ids, their places, and the `weights` in their order."""
        reversal = self.reversal
        if not isinstance(reversal, tuple):
            reversal = transposed(self.ids, self.table.shape[0])
        ids, places = reversal
        return ids, places, None if weights is None else reorder(weights, places, None, None)

    def copy(self, weights: Array, dtype: str | None = None) -> Ragged:
        rows: Ragged = _look_up(self.table, self.ids, weights, None, dtype, None)
        return rows

    def row_sums(self, weights: Array) -> Array:
        return _sums(self.table, self.ids, weights)

    def _sparse(self, source: Array, weights: Array, by_rows: bool) -> Array:
        """Each link gives its weight times the entry of `source` for its row, or for itself."""
        indices, chosen = list_sparse(self.ids, self.table.shape[0], by_rows)
        values = _look_up(source, chosen, as_factor(weights, source), None, None, None).buffer
        return framework_of(source).sparse(indices, values, self.table.shape)

    def to_table_from_rows(self, per_row: Array, weights: Array) -> Array:
        """The table's gradient, where each link gives its weight times its row's entry."""
        if self._is_sparse:
            return self._sparse(per_row, weights, by_rows=True)
        if weights is None and hasattr(self.reversal, "shape"):
            return index_select(per_row, self.reversal)
        ids, _, weights = self._transposed(weights)
        return _sums(per_row, ids, weights)

    def to_table_from_links(self, per_link: Array) -> Array:
        """The table's gradient, from that of each element."""
        if self._is_sparse:
            return self._sparse(per_link, self.weights, by_rows=False)
        if self.weights is None and hasattr(self.reversal, "shape"):
            return reorder(per_link, invert_order(self.ids.buffer, self.table.shape[0]), None, None)
        ids, places, weights = self._transposed(self.weights)
        return _sums(per_link, ids._holding(places), weights)

    def summed_to_weights(self, each: Array) -> Array:
        axes = tuple(range(self.weights.ndim, each.ndim))
        return total(each, axes) if axes else each

    def _with_last_axis(self, x: Array) -> Array:
        """One to add along, which no weight runs along."""
        return x[..., None] if self.weights.ndim == self.table.ndim else x

    def to_weights_from_rows(self, per_row: Array) -> Array:
        if dtype_of(per_row) != dtype_of(self.weights):
            per_row = _in_dtype(per_row, precision(self.table))
        table, per_row = self._with_last_axis(self.table), self._with_last_axis(per_row)
        return self.summed_to_weights(_dot(table, self.ids, None, None, per_row, None).buffer)

    def to_weights_from_links(self, per_link: Array) -> Array:
        return self.summed_to_weights(self.copy(None, precision(self.table)).buffer * per_link)

    def statistics(self, reducer: Reducer, *names: str) -> Any:
        options = None, False, precision(self.table), reducer.skip_nan, None, reducer.correction, 2
        return _reduce_lookup("stats", *self[:3], None, names, *options, None)

    def widened(self) -> "Parts":
        """As `add_slopes` takes them."""
        table = _contiguous(self.table, precision(self.table))
        return self._replace(table=table, weights=as_factor(self.weights, table))

    def count_sharing(self, kind: str, skips_nan: bool, anchors: Array) -> Array:
        return _add_slopes(*self[:3], "ties", kind, skips_nan, anchors, None)

    def to_table_by_slope(self, kind: str, skips_nan: bool, anchors: Array, shares: Array) -> Array:
        ids, _, weights = self._transposed(self.weights)
        return _add_slopes(
            anchors, ids, weights, "table_slope", kind, skips_nan, self.table, shares
        )

    def to_weights_by_slope(
        self, kind: str, skips_nan: bool, anchors: Array, shares: Array
    ) -> Array:
        table, anchors, shares = map(self._with_last_axis, (self.table, anchors, shares))
        slope = "weight_slope", kind, skips_nan, anchors, shares
        return self.summed_to_weights(_add_slopes(table, self.ids, self.weights, *slope))


class Wanted(NamedTuple):
    """Which of a Lookup's arrays get a gradient."""

    table: bool
    weights: bool

    @classmethod
    def of(cls, parts: Parts) -> "Wanted":
        return cls(wants_gradient(parts.table), wants_gradient(parts.weights))

    def sources(self, parts: Parts) -> list[Array]:
        return [parts.table] * self.table + [parts.weights] * self.weights

    def saved(self, parts: Parts, reads_table: bool) -> tuple[Any, ...]:
        return tuple(parts if reads_table else parts._replace(table=outline(parts.table)))

    def from_rows(self, parts: Parts, per_row: Array) -> list[Array]:
        gradients = [parts.to_table_from_rows(per_row, parts.weights)] if self.table else []
        return [*gradients, parts.to_weights_from_rows(per_row)] if self.weights else gradients

    def from_links(self, parts: Parts, per_link: Array) -> list[Array]:
        gradients = [parts.to_table_from_links(per_link)] if self.table else []
        return [*gradients, parts.to_weights_from_links(per_link)] if self.weights else gradients


def _row_shaped(g: Array, parts: Parts) -> Array:
    return g if g.ndim == parts.table.ndim else g.reshape(g.shape[0], *parts.table.shape[1:])


def _lengths(parts: Parts) -> Array:
    return _with_axes(parts.ids.lengths, parts.table.ndim)


def _shared_by(g: Array, count: Array) -> Array:
    return elementwise("mean_gradient", {"x": g, "g": g, "n": count}, {"skips_nan": 0})


def _of_total(name: str, wanted: Wanted, dtype: str, real: str) -> Pass:
    def backward(g: Array, *saved: Any) -> list[Array]:
        parts = Parts(*saved)
        g = _row_shaped(g, parts)
        if dtype_of(g) != dtype:
            g = _in_dtype(g, precision(g) if real == "float32" else real)
        if name == "mean" and wants_gradient(g):
            lengths = _lengths(parts)
            g = cast(cast(g, real) / cast(lengths + (lengths == 0), real), g)
        elif name == "mean":
            g = _shared_by(g, _lengths(parts))
        return wanted.from_rows(parts, g)

    return backward


def _slope(reducer: Reducer, parts: Parts, g: Array, y: Array) -> tuple[str, bool, Array, Array]:
    """A Slope of src/rows/linking.h, and each row's anchor and share."""
    name, skips, real = reducer.name, bool(reducer.skip_nan), precision(parts.table)
    g = _contiguous(g, real)

    def count() -> Array:
        return parts.count_sharing("flat", True, g) if skips else _lengths(parts)

    if name in ("sum", "mean"):
        return "flat", skips, g, g if name == "sum" else _shared_by(g, count())
    if name in ("min", "max"):
        y = parts.statistics(reducer, name)[0] if y is None else _contiguous(y, real)
        y = _row_shaped(y, parts)
        return "extreme", skips, y, _shared_by(g, parts.count_sharing("extreme", skips, y))
    mean, std = parts.statistics(reducer, "mean", "std")
    # The slope is what an element gets that lies 1 above the mean.
    framework = framework_of(g)
    one, zero = (framework.full(g, (), real, value) for value in (1, 0))
    numbers = {
        "correction": float(reducer.correction),
        "is_std": int(name == "std"),
        "skips_nan": 0,
    }
    shared = {"g": g, "mean": zero, "excess": zero, "std": std, "n": count(), **numbers}
    unit = {"x": framework.broadcast(one, g.shape)}
    return "spread", skips, mean, elementwise("spread_gradient", unit, shared)


def reducer_derivatives(reducer: Reducer, result: Array, parts: Parts) -> Sequence[Derivative]:
    wanted, name, real = Wanted.of(parts), reducer.name, precision(parts.table)
    if not reducer.has_gradient or not any(wanted):
        return []
    sources, dtype = wanted.sources(parts), dtype_of(parts.table)
    if name in ("sum", "mean") and not reducer.skip_nan:
        backward = _of_total(name, wanted, dtype, real)
        saved = wanted.saved(parts, wanted.weights)
        return [Derivative(result, sources, backward, saved, is_composed=True)]

    def by_slopes(g: Array, y: Array, *saved: Any) -> list[Array]:
        wide = Parts(*saved).widened()
        slope = _slope(reducer, wide, _row_shaped(g, wide), y)
        gradients = [wide.to_table_by_slope(*slope)] if wanted.table else []
        return [*gradients, wide.to_weights_by_slope(*slope)] if wanted.weights else gradients

    def by_a_copy(g: Array, y: Array, *saved: Any) -> list[Array]:
        own = Parts(*saved)
        y = y if y is not None and dtype_of(y) == real else None
        return wanted.from_links(
            own, reducer.gradient(g, own.copy(own.weights, real), y, real).buffer
        )

    has_slope = name in ("sum", "mean", "min", "max", "var", "std") and not parts._is_sparse
    is_exact = dtype_of(result) == real or (dtype_of(result) == dtype and parts.weights is None)
    kept = result if is_exact and reducer.reads_result else None
    return [Derivative(result, sources, by_slopes if has_slope else by_a_copy, (kept, *parts))]
