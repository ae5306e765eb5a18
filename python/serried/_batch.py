"""Separate tensors, each of which is one row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from serried import _core
from serried._libraries import Array
from serried._rows import Rows, as_operator, describe


class Batch(Rows, Sequence[Array]):
    """Tensors of any shapes and dtypes on one device. Each is one row, in row-major order.

    A plain list works wherever a Batch does, but a Batch is checked and described only once. It
    holds the storage that it was built on: after `t.data = ...`, a resize, `share_memory_()` or a
    change of `requires_grad`, build a new one.
    """

    __slots__ = ("_imported", "_tensors")

    def __init__(self, tensors: Iterable[Array]) -> None:
        with as_operator("Batch"):
            self._tensors = tuple(tensors)
        self._imported = _core.import_batch(self._tensors)

    @property
    def lengths(self) -> Array:
        """A new int64 array of each tensor's number of elements, on their device."""
        return self._imported.lengths()

    def __len__(self) -> int:
        return len(self._tensors)

    def __contains__(self, tensor: object) -> bool:
        return any(member is tensor for member in self._tensors)  # `==` on arrays gives arrays

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._tensors,)  # a copy lies elsewhere, and is described anew

    def _rows(self, start: int, stop: int) -> Iterator[Array]:
        return iter(self._tensors[start:stop])

    def _slice(self, chosen: range) -> Self:
        return type(self)(self._tensors[i] for i in chosen)

    def _details(self) -> str:
        details = {describe(tensor) for tensor in self._tensors}
        return details.pop() if len(details) == 1 else ""
