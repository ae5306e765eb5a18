"""Rows of different lengths, packed into one array."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, Self

from serried._elementwise import StoredRows
from serried._libraries import Array, DTypeLike, without_labels
from serried._lists import values_and_lengths
from serried._rows import (
    as_count,
    as_flag,
    as_integer,
    as_operator,
    check_same_rows,
    describe,
    unit_step,
)
from serried._tracing import entries, is_on_host, is_traced, number_in, numbers_in, traceable

if TYPE_CHECKING:
    from serried._padded import Padded

_prepare_ragged = traceable("prepare_ragged")
_offsets_from_lengths = traceable("offsets_from_lengths")
_offsets_from_row_ids = traceable("offsets_from_row_ids")
_to_padded = traceable("to_padded")
_row_lengths = traceable("row_lengths")
_row_ids = traceable("row_ids")
_concat = traceable("concat")
_concat_ragged = traceable("concat_ragged")
_stack = traceable("stack")


def _compact_view(values: Array, offsets: Array, first: int, end: int) -> "Ragged":
    return Ragged._of(entries(values, first, end), offsets - first)


class Ragged(StoredRows):
    """Packed rows: row i is `values[offsets[i]:offsets[i + 1]]`.

    `values` is `[N, *features]`. `offsets` holds integers on the values' device, or else is a
    host array or list, which is copied there. It need not start at 0 or end at N.

    The offsets are validated, which waits for a GPU that holds them, unless `check` is false or a
    CUDA graph is being captured. Unchecked bad offsets give unspecified results, and do no more.
    """

    __slots__ = ("_is_bounded", "_offsets", "_values")
    _ELEMENTS, _INDICES, _CONSTANTS = ("_values",), ("_offsets",), ("_is_bounded",)
    _PLACE_AXES = 1

    def __init__(
        self, values: Array, offsets: Array | Iterable[int], *, check: bool = True
    ) -> None:
        self._values = without_labels(values)
        self._offsets = _prepare_ragged(self._values, offsets, as_flag(check, "Ragged: check"))
        self._is_bounded = False

    @classmethod
    def _of(cls, values: Array, offsets: Array, is_bounded: bool = False) -> Self:
        """From arrays that are known to go together."""
        rows = object.__new__(cls)
        rows._values, rows._offsets, rows._is_bounded = values, offsets, is_bounded
        return rows

    def _holding(self, buffer: Array) -> "Ragged":
        """`with_values` for a buffer that is known to fit."""
        return Ragged._of(buffer, self._offsets, self._is_bounded)

    def _without_outside(self) -> tuple[Any, slice] | None:
        if not is_on_host(self._values):
            return None
        first, end = int(self._offsets[0]), int(self._offsets[-1])
        is_whole = (first, end) == (0, len(self._values))
        return self if is_whole else self.compact(), slice(first, end)

    @classmethod
    def _bounded(cls, arrays: tuple[Array, Array], _: None) -> Self:
        """Pickles name this method."""
        return cls._of(*arrays, True)

    @classmethod
    def from_lengths(
        cls, values: Array, lengths: Array | Iterable[int], *, check: bool = True
    ) -> Self:
        """Rows of those lengths, one after another from the start of `values`."""
        values, check = without_labels(values), as_flag(check, "Ragged.from_lengths: check")
        return cls._of(values, _offsets_from_lengths(values, lengths, check))

    @classmethod
    def from_row_ids(
        cls, values: Array, sorted_ids: Array | Iterable[int], rows: int, *, check: bool = True
    ) -> Self:
        """`rows` rows, of which row i holds the values whose id is i."""
        rows = as_count(rows, "Ragged.from_row_ids: rows")
        values, check = without_labels(values), as_flag(check, "Ragged.from_row_ids: check")
        return cls._of(values, _offsets_from_row_ids(values, sorted_ids, rows, check))

    @classmethod
    def from_list(cls, nested: Iterable[Iterable[Any]], dtype: DTypeLike = None) -> Self:
        """A copy of nested Python lists, on NumPy. Lists inside a row are its features.

        `dtype` converts as `numpy.array` does, not as `cast`. A data frame among the rows gives its
        columns as features.
        """
        with as_operator("Ragged.from_list"):
            values, lengths = values_and_lengths(nested, dtype)
        return cls.from_lengths(values, lengths, check=False)

    @classmethod
    def from_arrow(cls, list_array: Any, nulls: Literal["raise", "drop"] | float = "raise") -> Self:
        """The rows of an Arrow list array, also from Polars or Awkward, on NumPy.

        This is a read-only view, unless there are several chunks, booleans or nulls. Fixed-size
        lists inside a row are its features.

        nulls: "raise", "drop", or a number to put in their place. With the last two, a null row is
            empty.
        """
        from serried import _arrow  # noqa: PLC0415 - pyarrow is optional

        with as_operator("Ragged.from_arrow"):
            chunks = [cls(*chunk) for chunk in _arrow.read_chunks(list_array, nulls)]
        if len(chunks) == 1:
            return chunks[0]
        joined = _concat_ragged(chunks, 0, None, None)
        return cls._of(joined.buffer, joined.offsets)

    def to_arrow(self) -> Any:
        """An Arrow list array, or a large_list if the offsets are int64.

        It shares the memory of contiguous numbers on the host. From a GPU it is a copy, and waits.
        Arrow lacks bfloat16, float8 and complex numbers.
        """
        from serried import _arrow  # noqa: PLC0415 - pyarrow is optional

        with as_operator("Ragged.to_arrow"):
            return _arrow.list_array(self.values, self._usual_indices())

    def __arrow_c_array__(self, requested_schema: object = None) -> Any:
        """Arrow's PyCapsule interface, through `to_arrow`."""
        return self.to_arrow().__arrow_c_array__(requested_schema)

    @classmethod
    def from_nested(cls, nested: Any) -> Self:
        """A view of a PyTorch nested tensor of the jagged layout, with ragged axis 1."""
        from serried.torch import _nested  # noqa: PLC0415 - PyTorch is optional

        return cls._of(*_nested.values_and_offsets(nested))

    def to_nested(self, *, check: bool = True) -> Any:
        """A view as a PyTorch nested tensor of the jagged layout.

        That has no values outside its rows, so they are cut off, which waits for a GPU. With
        `check=False` you vouch that the offsets run from 0 to the end of `buffer`.
        """
        from serried.torch import _nested  # noqa: PLC0415 - PyTorch is optional

        return _nested.jagged_tensor(
            self._values, self._usual_indices(), as_flag(check, "Ragged.to_nested: check")
        )

    def to_padded(
        self,
        capacity: int | None = None,
        fill: float = 0,
        check: bool = True,
        *,
        out: "Padded | None" = None,
    ) -> "Padded":
        """A copy in which each row is followed by `fill`, up to `capacity`.

        The default capacity is that of `out`, or else the longest row's length. A longer row is
        refused or, if `check` is false, cut short. Checking, and finding the longest row, wait for
        a GPU.
        """
        padded: Padded = _to_padded(self, capacity, fill, check, out)
        return padded

    @property
    def values(self) -> Array:
        """The array that the rows lie in.

        A result that was allocated at an upper bound ends with its last row, which waits for a GPU.
        """
        if not self._is_bounded:
            return self._values
        return entries(self._values, 0, number_in(self._offsets[-1]))

    @property
    def buffer(self) -> Array:
        """`values`, never trimmed and so without a wait. Past the last row it is unspecified."""
        return self._values

    @property
    def offsets(self) -> Array:
        """Where each row starts, and then where the last one ends."""
        return self._offsets

    @property
    def lengths(self) -> Array:
        """A new int64 array of each row's length."""
        return _row_lengths(self._values, self._offsets)

    def row_ids(self) -> Array:
        """A new int64 array of the row of each place in `buffer`, with -1 outside the rows."""
        return _row_ids(self._values, self._offsets)

    def with_values(self, values: Array) -> Self:
        """Other values in these rows: any dtype and features, as long as `values` or `buffer`."""
        rows = type(self)(values, self._offsets, check=False)
        values = rows._values
        if self._is_bounded and is_traced(values):  # which of the two lengths it has is not known
            rows._is_bounded = True
            return rows
        rows._is_bounded = self._is_bounded and values.shape[0] == self._values.shape[0]
        check_same_rows(
            values, self._values if rows._is_bounded else self.values, 1, "Ragged.with_values"
        )
        return rows

    def compact(self) -> "Ragged":
        """A view of just the values in the rows, with offsets from 0. It waits for a GPU."""
        offsets = self._usual_indices()
        first, end = numbers_in(_stack((offsets[0], offsets[-1]), 0, None, None))
        return _compact_view(self._values, offsets, first, end)

    def chunks(self, n: int) -> Iterator["Ragged"]:
        """Compact views of n rows each; the last may have fewer. It waits for a GPU once."""
        n = as_integer(n, "Ragged.chunks: n")
        if n < 1:
            raise ValueError(f"Ragged.chunks: n is {n}, but must be at least 1")
        values, offsets = self._values, self._usual_indices()
        n = min(n, len(offsets))
        # One copy brings every chunk's start and the last one's end to the host.
        starts = numbers_in(_concat((offsets[:-1:n], offsets[-1:]), 0, None, None))
        return (
            _compact_view(values, offsets[i * n : (i + 1) * n + 1], first, end)
            for i, (first, end) in enumerate(itertools.pairwise(starts))
        )

    def _first_filled(self) -> Array:
        return self._offsets[:1]

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def _rows(self, start: int, stop: int) -> Iterator[Array]:
        bounds = itertools.pairwise(numbers_in(self._offsets[start : stop + 1]))
        return (self._values[first:end] for first, end in bounds)

    def _slice(self, chosen: slice) -> Self:
        rows = unit_step(chosen, self._offsets.shape[0] - 1, "Ragged")
        some = type(self)(self._values, self._offsets[rows.start : rows.stop + 1], check=False)
        some._is_bounded = self._is_bounded
        return some

    def _details(self) -> str:
        return describe(self._values)
