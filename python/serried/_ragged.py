"""Rows of different lengths, packed into one array."""

from collections.abc import Iterable

from serried import _core
from serried._libraries import Array


class Ragged:
    """Packed rows: row i is `values[offsets[i]:offsets[i + 1]]`.

    `values` is `[N, *features]`. `offsets` is int32 or int64 and on the values' device, or else a
    host array or list, which is copied there. It need not start at 0 or end at N.

    The offsets are validated, which waits for a GPU, unless `check` is false or a CUDA graph is
    being captured. Bad offsets that were not checked give unspecified results, but do no other harm.
    """

    __slots__ = ("_offsets", "_values")

    def __init__(
        self, values: Array, offsets: Array | Iterable[int], *, check: bool = True
    ) -> None:
        self._offsets = _core.prepare_ragged(values, offsets, bool(check))
        self._values = values

    @property
    def values(self) -> Array:
        """The array that the rows lie in."""
        return self._values

    @property
    def offsets(self) -> Array:
        """Where each row starts, and then where the last one ends."""
        return self._offsets

    def __len__(self) -> int:
        return len(self._offsets) - 1
