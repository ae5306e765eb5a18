"""Rows of different lengths, each at the front of its own equal share of an array."""

from collections.abc import Iterable, Iterator
from typing import Self

from serried._elementwise import StoredRows
from serried._libraries import Array, DTypeLike, without_labels
from serried._ragged import Ragged
from serried._rows import as_flag, check_same_rows, describe, unit_step
from serried._tracing import numbers_in, traceable

_prepare_padded = traceable("prepare_padded")
_to_ragged = traceable("to_ragged")
_reduce = traceable("reduce")


class Padded(StoredRows):
    """Padded rows: row i is `data[i, :lengths[i]]`, and what lies past it is ignored.

    `data` is `[rows, capacity, *features]`. `lengths` is placed and checked like Ragged offsets.
    """

    __slots__ = ("_data", "_lengths")
    _ELEMENTS, _INDICES = ("_data",), ("_lengths",)
    _PLACE_AXES = 2

    def __init__(self, data: Array, lengths: Array | Iterable[int], *, check: bool = True) -> None:
        self._data = without_labels(data)
        self._lengths = _prepare_padded(self._data, lengths, as_flag(check, "Padded: check"))

    @classmethod
    def _of(cls, data: Array, lengths: Array) -> Self:
        """From arrays that are known to go together."""
        rows = object.__new__(cls)
        rows._data, rows._lengths = data, lengths
        return rows

    def _holding(self, data: Array) -> "Padded":
        """`with_values` for data that is known to fit."""
        return Padded._of(data, self._lengths)

    def _usual_lengths(self) -> Array:
        return self._usual_indices()

    def _first_filled(self) -> Array:
        if self._lengths.shape[0] == 0:
            return self._lengths
        return _reduce("argmax", self._usual_lengths() > 0, 0, True, None, False, None, 0, 2, None)

    @property
    def data(self) -> Array:
        """The array that the rows lie in."""
        return self._data

    @property
    def lengths(self) -> Array:
        """Each row's length."""
        return self._lengths

    def with_values(self, values: Array) -> Self:
        """Other data, of the same capacity but any dtype and features, in the same rows."""
        rows = type(self)(values, self._lengths, check=False)
        check_same_rows(values, self._data, 2, "Padded.with_values")
        return rows

    def to_ragged(self, *, dtype: DTypeLike = None, out: Ragged | None = None) -> Ragged:
        """A packed copy of the rows, in a buffer that full rows would fit in."""
        packed: Ragged = _to_ragged(self, dtype, out)
        return packed

    def __len__(self) -> int:
        return len(self._lengths)

    def _rows(self, start: int, stop: int) -> Iterator[Array]:
        lengths = numbers_in(self._lengths[start:stop])
        return (self._data[row, :length] for row, length in enumerate(lengths, start))

    def _slice(self, chosen: slice) -> Self:
        rows = unit_step(chosen, self._lengths.shape[0], "Padded")
        return type(self)(self._data[rows], self._lengths[rows], check=False)

    def _details(self) -> str:
        return f", capacity={self._data.shape[1]}{describe(self._data)}"
