"""Rows that are not stored, but named by an index."""

from collections.abc import Iterator
from typing import Any, Self

from serried._libraries import Array, DTypeLike, without_labels
from serried._links import Ids, Links
from serried._padded import Padded
from serried._ragged import Ragged
from serried._rows import Rows, as_flag, describe, short_dtype, unit_step
from serried._tracing import is_on_host, traceable, wants_gradient

SPARSE = "sparse gradient"
"""In a record, in the place of the links' transpose."""

_cast = traceable("cast")
_look_up = traceable("look_up")

_HALVES = ("float16", "bfloat16")
_FLOATS = (*_HALVES, "float32", "float64")


def as_factor(factor: Any, table: Array) -> Any:
    """In the dtype of a table of floats, or else in that in which the table is multiplied."""
    if not hasattr(factor, "shape") or not hasattr(table, "shape"):
        return factor
    own, real = short_dtype(table), "float32" if short_dtype(table) in _HALVES else None
    if own not in _FLOATS or short_dtype(factor) in (own, real):
        return factor
    return _cast(factor, real or own, "nearest", None, None, None, None)


class Lookup(Rows):
    """Rows through an index: element i is `weights[i] * table[ids[i]]`.

    Reducers and `dot` read the table where it lies. Other operators first copy the rows.

    table: `[size, *features]`. The rows have its dtype.
    links: Links, or what they take. That is checked only on the host.
    weights: a Ragged in row order, or an array in the links' given order. Its features are the
        leading ones of the table's.
    sparse_grad: gives the table a sparse gradient, as `torch.nn.EmbeddingBag` does.
    """

    __slots__ = ("_links", "_sparse_grad", "_table", "_weights")
    _ELEMENTS, _INDICES, _CONSTANTS = ("_table", "_weights"), ("_links",), ("_sparse_grad",)

    def __init__(
        self,
        table: Array,
        links: Links | Ids,
        weights: Ragged | Array = None,
        *,
        sparse_grad: bool = False,
    ) -> None:
        table = without_labels(table)
        if not hasattr(table, "shape"):
            raise TypeError(f"Lookup: table has type {type(table).__name__}, but must be an array")
        if len(table.shape) == 0:
            raise ValueError("Lookup: table has shape (), but needs an axis of entries")
        if not isinstance(links, Links):
            ids, links = links, object.__new__(Links)
            links._read(ids, table.shape[0], None, table)
        elif links._size != table.shape[0]:
            raise ValueError(
                f"Lookup: table has {table.shape[0]} entries, but the links are for a size of "
                f"{links._size}"
            )
        self._table, self._links, self._weights = table, links, without_labels(weights)
        self._sparse_grad = as_flag(sparse_grad, "Lookup: sparse_grad")
        if weights is not None:
            self._check_weights()

    def _check_weights(self) -> None:
        weights, links, table = self._weights, self._links, self._table
        if short_dtype(table).startswith(("bool", "int", "uint", "float8", "complex")):
            raise TypeError(
                f"Lookup: table has dtype {short_dtype(table)}, but weights need floats of 16 bits "
                "or more; cast it first"
            )
        if isinstance(weights, Ragged):
            features, count = weights._values.shape[1:], weights._offsets.shape[0] - 1
        elif isinstance(weights, Padded):
            features, count = weights._data.shape[2:], weights._lengths.shape[0]
        else:
            links._check_given(weights, "Lookup: weights")
            features, count = weights.shape[len(links._shape) :], None
        if tuple(features) != tuple(table.shape[1 : 1 + len(features)]):
            raise ValueError(
                f"Lookup: weights has features {tuple(features)}, but must have the leading ones "
                f"of the table's {tuple(table.shape[1:])}"
            )
        if count is None or links._lies_as_ids(weights):
            return
        if count != links._ids._offsets.shape[0] - 1:
            raise ValueError(f"Lookup: weights has {count} rows, but the links have {len(links)}")
        if is_on_host(table):
            links._from_rows(weights, "weights")  # which compares the lengths

    @property
    def table(self) -> Array:
        """The array that the elements come from."""
        return self._table

    @property
    def links(self) -> Links:
        """Which entries of the table each row has."""
        return self._links

    @property
    def weights(self) -> Ragged | Array:
        """As they were given, or None."""
        return self._weights

    @property
    def lengths(self) -> Array:
        """A new int64 array of each row's length."""
        return self._links.lengths

    def to_ragged(self, *, dtype: DTypeLike = None, out: Ragged | None = None) -> Ragged:
        """A copy of the rows. A product with a weight is rounded to float32 or float64 first."""
        rows: Ragged = _look_up(*self._operands(True), dtype, out)
        return rows

    @property
    def _is_rounded(self) -> bool:
        """Whether its values are float32 products, of which its dtype holds less."""
        return self._weights is not None and short_dtype(self._table) in _HALVES

    def _weights_in_places(self) -> Array:
        weights, links = self._weights, self._links
        if weights is None:
            return None
        if isinstance(weights, (Ragged, Padded)):
            return links._from_rows(weights, "weights")
        return links._from_given(weights)

    def _operands(self, is_linear: bool) -> tuple[Array, Ragged, Array, Any]:
        """The table, ids, weights and reversal of a record: see _lookup_gradients.py."""
        links = self._links
        reversal: Any = None
        if wants_gradient(self._table):
            if self._sparse_grad:
                reversal = SPARSE
            elif is_linear and self._weights is None and links._keys is not None:
                reversal = links._keys
            else:
                reversal = links._reversed()
        return self._table, links._ids, as_factor(self._weights_in_places(), self._table), reversal

    def __len__(self) -> int:
        return len(self._links)

    def _some(self, ids: Ragged, is_compact: bool) -> Self:
        """Those rows of its own ids."""
        weights = self._weights_in_places()
        if is_compact:
            first, ids = int(ids._offsets[0]), ids.compact()
            weights = None if weights is None else weights[first : first + len(ids._values)]
        some = object.__new__(type(self))
        some._table, some._weights, some._sparse_grad = self._table, weights, self._sparse_grad
        some._links = Links._of(ids, self._links._size, (ids._values.shape[0],))
        return some

    def _rows(self, start: int, stop: int) -> Iterator[Array]:
        return iter(self._some(self._links._ids[start:stop], True).to_ragged())

    def _slice(self, chosen: slice) -> Self:
        ids = self._links._ids
        rows = unit_step(chosen, ids._offsets.shape[0] - 1, "Lookup")
        return self._some(ids[rows], is_on_host(ids._values))

    def _details(self) -> str:
        return f", size={self._links._size}{describe(self._table)}"
