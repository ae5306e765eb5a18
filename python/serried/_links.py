"""Which entries of a table belong to each row."""

import math
import weakref
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

from serried import _core
from serried._holder import Holder
from serried._inputs import as_index_array
from serried._libraries import Array, Shape, without_labels
from serried._padded import Padded
from serried._ragged import Ragged
from serried._rows import as_count, as_flag
from serried._tracing import (
    entries,
    has_fixed_sizes,
    is_compiling,
    is_on_host,
    is_traced,
    traceable,
    wants_gradient,
)

Ids: TypeAlias = Ragged | Padded | Array | Sequence[Sequence[int]]

_links_from_ids = traceable("links_from_ids")
_links_from_keys = traceable("links_from_keys")
_links_from_edges = traceable("links_from_edges")
_transpose_links = traceable("transpose_links")
_invert_order = traceable("invert_order")
_reorder = traceable("reorder")
_align = traceable("align")


def aligned(label: str, x: Ragged | Padded, like: Ragged | Padded) -> Any:
    return _align("Links", x, like, label, "links", None)


def _without_last(vector: Array, count: int) -> Array:
    return entries(vector, 0, vector.shape[0] - count) if count else vector


def _trimmed(ids: Ragged, order: Array, missing: int) -> tuple[Ragged, Array]:
    """Without the places of links that are known to be in no row."""
    return ids._holding(_without_last(ids._values, missing)), _without_last(order, missing)


def transposed(ids: Ragged, size: int) -> tuple[Ragged, Array]:
    """For each id, the rows that have it, and the places where they do."""
    rows, places, _ = _transpose_links(ids, size)
    return rows, places


def _is_captured(array: Array) -> bool:
    return not is_traced(array) and _core.is_capturing(array)


class Links(Holder):
    """For each row, the entries of a table that belong to it: row r names `ids[r]`.

    ids: a Ragged, a Padded or a matrix of integers below `size`. -1 reads 0. They are copied, but
        their offsets or lengths are shared, and must stay as they are.
    check: refuses any other id outside the table, which waits for a GPU. Without it, or while a
        CUDA graph is being captured, such an id acts as -1.

    Values for the links have the *given order* if they lie as the ids, keys or edges did.
    """

    __slots__ = (
        "__weakref__", "_ids", "_inverse", "_is_captured", "_keys", "_order", "_origin", "_packing",
        "_reversal", "_shape", "_size", "_transpose",
    )  # fmt: skip
    _INDICES = ("_ids", "_order", "_packing", "_keys", "_inverse", "_reversal")
    _CONSTANTS = ("_size", "_shape", "_is_captured")
    _CACHES = ("_transpose", "_origin")

    def __init__(self, ids: Ids, size: int, check: bool = True) -> None:
        self._read(ids, as_count(size, "Links: size"), as_flag(check, "Links: check"), None)

    def _read(self, ids: Ids, size: int, check: bool | None, table: Array) -> None:
        """A `check` of None is only made on the host. A matrix is brought beside a `table`."""
        if not isinstance(ids, (Ragged, Padded)):
            matrix = as_index_array(ids, "Links", "ids")
            shape = tuple(matrix.shape)
            if len(shape) != 2:
                raise ValueError(
                    f"Links: ids has shape {shape}, but must be a matrix, a Ragged or a Padded; "
                    "for a key of each value, use Links.from_keys"
                )
            flat = matrix.reshape(shape[0] * shape[1])
            self._set(_links_from_ids(flat, shape[0], size, check, table), size, shape)
            return
        if isinstance(ids, Padded):
            packed, shape = ids.to_ragged(), tuple(ids._data.shape[:2])
        else:
            packed, shape = ids, tuple(ids._values.shape[:1])
        if is_on_host(packed._values):
            first, end = int(packed._offsets[0]), int(packed._offsets[-1])
            if 0 <= first <= end and end - first < packed._values.shape[0]:
                packed = packed.compact()
        own = _links_from_ids(packed, None, size, check, None)
        is_in_place = packed is ids and not packed._is_bounded
        self._set(own, size, shape, None, None if is_in_place else (ids, own))

    def _set(
        self,
        ids: Ragged,
        size: int,
        shape: Shape,
        order: Array = None,
        packing: tuple[Ragged | Padded, Ragged] | None = None,
        keys: Array = None,
    ) -> None:
        """Values in the given order have `shape`. They are brought from the first rows of `packing`
        to the second, or else flattened, and then taken at `order`. `keys` has each id's row.
        """
        self._ids, self._size, self._shape = ids, size, shape
        self._order, self._packing, self._keys = order, packing, keys
        self._is_captured = _is_captured(ids._values)
        self._inverse: Array = None
        self._reversal: tuple[Ragged, Array] | None = None
        self._transpose: Links | None = None
        self._origin: tuple[Any, tuple[Any, ...]] | None = None

    @classmethod
    def _of(cls, *parts: Any) -> Self:
        """From the arguments of `_set`. Pickles name this method."""
        links = object.__new__(cls)
        links._set(*parts)
        return links

    def _parts(self) -> tuple[Any, ...]:
        return self._ids, self._size, self._shape, self._order, self._packing, self._keys

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._of, self._parts()

    @classmethod
    def from_keys(cls, keys: Array | Sequence[int], rows: int, check: bool = True) -> Self:
        """Row r has the positions where `keys == r`, ascending. A key of -1 is in no row."""
        keys = as_index_array(keys, "Links.from_keys", "keys")
        rows = as_count(rows, "Links.from_keys: rows")
        return cls._grouping(keys, rows, as_flag(check, "Links.from_keys: check"), None)

    @classmethod
    def _grouping(cls, keys: Array, rows: int, check: bool, table: Array) -> Self:
        """The keys are brought beside a `table`."""
        ids, cleaned, missing = _links_from_keys(keys, rows, check, table)
        ids, order = _trimmed(ids, ids._values, missing)
        return cls._of(ids, keys.shape[0], (keys.shape[0],), order, None, cleaned)

    @classmethod
    def from_edges(
        cls,
        sources: Array | Sequence[int],
        targets: Array | Sequence[int],
        size: int,
        rows: int | None = None,
        check: bool = True,
    ) -> Self:
        """Row r has the sources of the edges whose target is r, in their given order.

        Sources lie below `size`, and targets below `rows`, which is `size` by default. An edge with
        a target of -1 is in no row.
        """
        sources = as_index_array(sources, "Links.from_edges", "sources")
        targets = as_index_array(targets, "Links.from_edges", "targets")
        size = as_count(size, "Links.from_edges: size")
        rows = size if rows is None else as_count(rows, "Links.from_edges: rows")
        check = as_flag(check, "Links.from_edges: check")
        ids, order = _trimmed(*_links_from_edges(sources, targets, size, rows, check))
        return cls._of(ids, size, (sources.shape[0],), order)

    def __len__(self) -> int:
        return len(self._ids)

    def __repr__(self) -> str:
        return f"Links({self._ids!r}, size={self._size})"

    @property
    def size(self) -> int:
        """How many entries the table has."""
        return self._size

    @property
    def ids(self) -> Ragged:
        """The ids in their rows, as int32 where that holds them. Do not write to them.

        If they were not checked, the buffer ends with a -1 for each link that is in no row.
        """
        return self._ids

    @property
    def lengths(self) -> Array:
        """A new int64 array of each row's length."""
        return self._ids.lengths

    @property
    def T(self) -> "Links":
        """The transpose: row i has the rows that name entry i, ascending. It is built once.

        It has the same given order, so that one array of weights serves both.
        """
        if self._origin is not None:
            origin = None if self._origin[0] is None else self._origin[0]()
            if origin is not None:
                return origin  # type: ignore[no-any-return]
        if self._transpose is not None:
            return self._transpose
        if self._origin is not None:
            self._transpose = Links._of(*self._origin[1])
            return self._transpose
        ids, order = self._reversed()
        if self._order is not None:
            order = _reorder(self._order + 1, order, None, None) - 1
        rows = self._ids._offsets.shape[0] - 1
        links = Links._of(ids, rows, self._shape, order, self._packing)
        # A cycle would hold a GPU's memory until the garbage is collected.
        links._origin = None if is_compiling() else weakref.ref(self), self._parts()
        if self._may_keep(order):
            self._transpose = links
        return links

    def _may_keep(self, derived: Array) -> bool:
        """What a graph computes holds only inside it, and what it reads may change.

        What is made in inference mode could not serve a later backward pass.
        """
        if is_compiling():
            return True
        own = self._ids._values
        if has_fixed_sizes(derived):  # XLA merges calls that are alike
            return False
        if hasattr(own, "is_inference") and derived.is_inference() != own.is_inference():
            return False
        return type(derived) is type(own) and _is_captured(own) == self._is_captured

    def _reversed(self) -> tuple[Ragged, Array]:
        if self._reversal is not None:
            return self._reversal
        reversal = transposed(self._ids, self._size)
        if self._may_keep(reversal[1]):
            self._reversal = reversal
        return reversal

    def _places(self) -> Array:
        """The inverse of `_order`."""
        if self._inverse is not None:
            return self._inverse
        count = math.prod(self._shape) if self._packing is None else len(self._packing[1]._values)
        places = _invert_order(self._order, count)
        if self._may_keep(places):
            self._inverse = places
        return places

    def _check_given(self, per_link: Array, label: str) -> None:
        if not hasattr(per_link, "shape"):
            raise TypeError(f"{label} has type {type(per_link).__name__}, but must be an array")
        given = None if self._packing is None else self._packing[0]
        is_bounded = isinstance(given, Ragged) and given._is_bounded  # it has two lengths
        if not is_bounded and tuple(per_link.shape[: len(self._shape)]) != self._shape:
            raise ValueError(
                f"{label} has shape {tuple(per_link.shape)}, but must start with {self._shape}, "
                "to have a value for each link"
            )

    def _from_given(self, per_link: Array) -> Array:
        """In the places of the ids."""
        if self._packing is not None:
            given, packed = self._packing
            per_link = aligned("per_link", given.with_values(per_link), packed)._values
        elif len(self._shape) > 1:
            per_link = per_link.reshape(math.prod(self._shape), *per_link.shape[2:])
        if self._order is None:
            return per_link
        back = self._places() if wants_gradient(per_link) else None
        return _reorder(per_link, self._order, back, None)

    def _lies_as_ids(self, rows: Ragged | Padded) -> bool:
        ids = self._ids
        return (
            isinstance(rows, Ragged)
            and rows._offsets is ids._offsets
            and rows._values.shape[0] == ids._values.shape[0]
        )

    def _from_rows(self, rows: Ragged | Padded, name: str) -> Array:
        """In the places of the ids."""
        in_places: Any = rows if self._lies_as_ids(rows) else aligned(name, rows, self._ids)
        return in_places._values

    def arrange(self, per_link: Array) -> Ragged:
        """Values for the links, from the given order to their rows. It may be a view."""
        per_link = without_labels(per_link)
        self._check_given(per_link, "Links.arrange: per_link")
        return self._ids._holding(self._from_given(per_link))

    def restore(self, ragged: Ragged) -> Array:
        """The inverse of `arrange`, with 0 for a link that is in no row. It may be a view."""
        if not isinstance(ragged, (Ragged, Padded)):
            kind = type(ragged).__name__
            raise TypeError(f"Links.restore: ragged has type {kind}, but must be a Ragged")
        values = self._from_rows(ragged, "ragged")
        if self._order is not None:
            values = _reorder(values, self._places(), self._order, None)
        if self._packing is None:
            return values.reshape(*self._shape, *values.shape[1:])
        given, packed = self._packing
        restored = aligned("ragged", packed._holding(values), given)
        return restored._values if isinstance(restored, Ragged) else restored._data
