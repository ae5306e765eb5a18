"""Rows of different lengths, packed into one array."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from serried import _core
from serried._libraries import Array, DTypeLike, dtype_name, numpy_dtype
from serried._rows import Rows, as_operator, check_same_rows, describe, unit_step


class Ragged(Rows):
    """Packed rows: row i is `values[offsets[i]:offsets[i + 1]]`.

    `values` is `[N, *features]`. `offsets` is int32 or int64 and on the values' device, or else a
    host array or list, which is copied there. It need not start at 0 or end at N.

    The offsets are validated, which waits for a GPU that holds them, unless `check` is false or a
    CUDA graph is being captured. Unchecked bad offsets give unspecified results, and do no more.
    """

    __slots__ = ("_offsets", "_values")

    def __init__(
        self, values: Array, offsets: Array | Iterable[int], *, check: bool = True
    ) -> None:
        self._offsets = _core.prepare_ragged(values, offsets, bool(check))
        self._values = values

    @classmethod
    def from_lengths(
        cls, values: Array, lengths: Array | Iterable[int], *, check: bool = True
    ) -> Self:
        """Rows of those lengths, one after another from the start of `values`."""
        return cls(values, _core.offsets_from_lengths(values, lengths, bool(check)), check=False)

    @classmethod
    def from_row_ids(
        cls, values: Array, sorted_ids: Array | Iterable[int], rows: int, *, check: bool = True
    ) -> Self:
        """`rows` rows, of which row i holds the values whose id is i."""
        with as_operator("Ragged.from_row_ids"):
            count = int(np.int64(operator.index(rows)))
        offsets = _core.offsets_from_row_ids(values, sorted_ids, count, bool(check))
        return cls(values, offsets, check=False)

    @classmethod
    def from_list(cls, nested: Iterable[Iterable[Any]], dtype: DTypeLike = None) -> Self:
        """A copy of nested Python lists, on NumPy. Lists inside a row are its features."""
        with as_operator("Ragged.from_list"):
            rows: list[Any] = list(nested)
            for position, row in enumerate(rows):
                if not isinstance(row, Iterable) or isinstance(row, str | bytes):
                    raise TypeError(f"nested[{position}] is {row!r}, but must be a list")
            element = None if dtype is None else numpy_dtype(dtype_name(dtype))
            if rows and all(type(row) is np.ndarray for row in rows):
                # Even an empty array has a dtype and features.
                values = np.asarray(np.concatenate(rows), element)
            else:
                rows = [list(row) for row in rows]
                values = np.array([value for row in rows for value in row], element)
        return cls.from_lengths(values, map(len, rows), check=False)

    @property
    def values(self) -> Array:
        """The array that the rows lie in."""
        return self._values

    @property
    def offsets(self) -> Array:
        """Where each row starts, and then where the last one ends."""
        return self._offsets

    @property
    def lengths(self) -> Array:
        """A new int64 array of each row's length."""
        return _core.row_lengths(self._values, self._offsets)

    def row_ids(self) -> Array:
        """A new int64 array of each value's row, with -1 outside the rows."""
        return _core.row_ids(self._values, self._offsets)

    def with_values(self, values: Array) -> Self:
        """Other values, of the same length but any dtype and features, in the same rows."""
        rows = type(self)(values, self._offsets, check=False)
        check_same_rows(values, self._values, 1, "Ragged.with_values")
        return rows

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def _rows(self, start: int, stop: int) -> Iterator[Array]:
        bounds = itertools.pairwise(self._offsets[start : stop + 1].tolist())
        return (self._values[first:end] for first, end in bounds)

    def _slice(self, chosen: range) -> Self:
        rows = unit_step(chosen, "Ragged")
        return type(self)(self._values, self._offsets[rows.start : rows.stop + 1], check=False)

    def _details(self) -> str:
        return describe(self._values)
