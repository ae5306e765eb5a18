"""Rows of different lengths, packed into one array."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from serried import _core
from serried._libraries import Array, DTypeLike, dtype_name, is_masked, numpy_dtype
from serried._rows import Rows, as_operator, check_same_rows, describe, unit_step
from serried._tracing import is_compiling, traceable

if TYPE_CHECKING:
    from serried._padded import Padded

_prepare_ragged = traceable(_core.prepare_ragged)
_offsets_from_lengths = traceable(_core.offsets_from_lengths)
_offsets_from_row_ids = traceable(_core.offsets_from_row_ids)
_to_padded = traceable(_core.to_padded)
_row_lengths = traceable(_core.row_lengths)
_row_ids = traceable(_core.row_ids)


def _refuse_masks(parts: list[Any]) -> None:
    """NumPy would drop them."""
    if any(map(is_masked, set(map(type, parts)))):
        raise TypeError("nested holds a masked array; pass its filled() or compressed()")


class Ragged(Rows):
    """Packed rows: row i is `values[offsets[i]:offsets[i + 1]]`.

    `values` is `[N, *features]`. `offsets` is int32 or int64 and on the values' device, or else a
    host array or list, which is copied there. It need not start at 0 or end at N.

    The offsets are validated, which waits for a GPU that holds them, unless `check` is false or a
    CUDA graph is being captured. Unchecked bad offsets give unspecified results, and do no more.
    """

    __slots__ = ("_is_bounded", "_offsets", "_values")

    def __init__(
        self, values: Array, offsets: Array | Iterable[int], *, check: bool = True
    ) -> None:
        self._offsets = _prepare_ragged(values, offsets, bool(check))
        self._values = values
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

    @classmethod
    def _bounded(cls, allocated: tuple[Array, Array] | None, out: Any) -> Self:
        """A result whose buffer is an upper bound of its values: new arrays, or else `out`."""
        rows: Self = out if allocated is None else cls._of(*allocated)
        rows._is_bounded = True
        return rows

    @classmethod
    def from_lengths(
        cls, values: Array, lengths: Array | Iterable[int], *, check: bool = True
    ) -> Self:
        """Rows of those lengths, one after another from the start of `values`."""
        return cls._of(values, _offsets_from_lengths(values, lengths, bool(check)))

    @classmethod
    def from_row_ids(
        cls, values: Array, sorted_ids: Array | Iterable[int], rows: int, *, check: bool = True
    ) -> Self:
        """`rows` rows, of which row i holds the values whose id is i."""
        if hasattr(rows, "shape"):  # such as `sorted_ids[-1] + 1`
            with as_operator("Ragged.from_row_ids"):
                rows = operator.index(rows)
        return cls._of(values, _offsets_from_row_ids(values, sorted_ids, rows, bool(check)))

    @classmethod
    def from_list(cls, nested: Iterable[Iterable[Any]], dtype: DTypeLike = None) -> Self:
        """A copy of nested Python lists, on NumPy. Lists inside a row are its features.

        `dtype` converts as `numpy.array` does, not as `cast`.
        """
        with as_operator("Ragged.from_list"):
            rows: list[Any] = list(nested)
            _refuse_masks(rows)
            for position, row in enumerate(rows):
                if not isinstance(row, Iterable) or isinstance(row, str | bytes):
                    raise TypeError(f"nested[{position}] is {row!r}, but must be a list")
            element = None if dtype is None else numpy_dtype(dtype_name(dtype))
            rows = [np.asarray(row) if isinstance(row, np.ndarray) else list(row) for row in rows]
            # An empty array's dtype and features count only if there are no others.
            filled = [row for row in rows if len(row)] or rows
            if filled and all(isinstance(row, np.ndarray) for row in filled):
                values = np.asarray(np.concatenate(filled), element)
            else:
                entries = [entry for row in filled for entry in row]
                _refuse_masks(entries)
                values = np.array(entries, element)
        return cls.from_lengths(values, map(len, rows), check=False)

    @classmethod
    def from_arrow(cls, list_array: Any) -> Self:
        """The rows of an Arrow list or large_list array, on NumPy. Nulls are refused.

        This is a read-only view, unless there are several chunks or the values are booleans.
        Fixed-size lists inside a row are its features.
        """
        from serried import _arrow  # noqa: PLC0415 - pyarrow is optional

        with as_operator("Ragged.from_arrow"):
            chunks = [cls(*chunk) for chunk in _arrow.read_chunks(list_array)]
        if len(chunks) == 1:
            return chunks[0]
        return cls(*_core.concat_ragged(chunks, 0, None, None), check=False)

    def to_arrow(self) -> Any:
        """An Arrow list array, or a large_list if the offsets are int64.

        It shares the memory of contiguous numbers on the host. From a GPU it is a copy, and waits.
        """
        from serried import _arrow  # noqa: PLC0415 - pyarrow is optional

        with as_operator("Ragged.to_arrow"):
            return _arrow.list_array(self.values, self._offsets)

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

        return _nested.jagged_tensor(self._values, self._offsets, check)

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
        from serried._padded import Padded  # noqa: PLC0415 - the two convert into each other

        allocated = _to_padded(self, capacity, fill, check, out)
        return Padded._of(*allocated) if out is None else out

    @property
    def values(self) -> Array:
        """The array that the rows lie in.

        A result that was allocated at an upper bound ends with its last row, which waits for a GPU.
        """
        if not self._is_bounded:
            return self._values
        end = int(self._offsets[-1])
        # PyTorch 2.11 cannot compile the gradient of a slice that might be clamped.
        return self._values.narrow(0, 0, end) if is_compiling() else self._values[:end]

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
        if self._is_bounded and is_compiling():  # which of the two lengths it has is not known yet
            rows._is_bounded = True
            return rows
        rows._is_bounded = self._is_bounded and values.shape[0] == self._values.shape[0]
        check_same_rows(
            values, self._values if rows._is_bounded else self.values, 1, "Ragged.with_values"
        )
        return rows

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def _rows(self, start: int, stop: int) -> Iterator[Array]:
        bounds = itertools.pairwise(self._offsets[start : stop + 1].tolist())
        return (self._values[first:end] for first, end in bounds)

    def _slice(self, chosen: slice) -> Self:
        rows = unit_step(chosen, len(self), "Ragged")
        some = type(self)(self._values, self._offsets[rows.start : rows.stop + 1], check=False)
        some._is_bounded = self._is_bounded
        return some

    def _details(self) -> str:
        return describe(self._values)
