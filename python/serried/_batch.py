"""Separate tensors, each of which is one row."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, Self

from serried import _core
from serried._libraries import (
    Array,
    DTypeLike,
    Shape,
    check_gives_values,
    is_column,
    without_labels,
)
from serried._ragged import Ragged
from serried._rows import Rows, as_operator, describe
from serried._tracing import is_compiling, traceable

_to_ragged = traceable("to_ragged")


def _view(buffer: Array, start: int, stop: int, shape: Shape) -> Array:
    return buffer[start:stop].reshape(shape)


def _batch_of_views(buffer: Array, places: list[tuple[int, int, Shape]]) -> "Batch":
    """Pickles name this function."""
    return Batch(_view(buffer, *place) for place in places)


class _Views:
    """The tensors in one buffer. Each view is made when it is first asked for."""

    def __init__(self, buffer: Array, layout: _core.PackedLayout) -> None:
        self.buffer = buffer
        self.layout = layout
        self._count = len(layout)  # torch.compile cannot ask the bindings
        self._made: dict[int, Array] = {}

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Array:
        if index not in self._made:
            self._made[index] = _view(self.buffer, *self.layout.place(index))
        return self._made[index]


class Batch(Rows, Sequence[Array]):
    """Tensors of any shapes and dtypes on one device. Each is one row, in row-major order.

    A plain list works wherever a Batch does, but a Batch is checked and described only once. It
    holds the storage that it was built on: after `t.data = ...`, a resize, `share_memory_()` or
    `requires_grad_()`, build a new one.
    """

    __slots__ = ("_described", "_tensors")

    def __init__(self, tensors: Iterable[Array]) -> None:
        with as_operator("Batch"):
            if not isinstance(tensors, (list, tuple, Iterator, Set)):
                check_gives_values(tensors, "tensors")
            members = tuple(tensors)
            if not is_compiling() and any(map(is_column, set(map(type, members)))):
                members = tuple(map(without_labels, members))
        self._tensors: tuple[Array, ...] | _Views = members
        self._described = None if is_compiling() else _core.import_batch(members)

    @classmethod
    def _of(cls, tensors: tuple[Array, ...] | _Views) -> Self:
        """A result, which is described when it is first used."""
        batch = object.__new__(cls)
        batch._tensors, batch._described = tensors, None
        return batch

    @classmethod
    def _packed(cls, buffer: Array, layout: _core.PackedLayout) -> Self:
        """Costs nothing for each tensor until that is used."""
        return cls._of(_Views(buffer, layout))

    def _children(self) -> dict[Any, Any]:
        return dict(enumerate(self))

    @classmethod
    def _rebuilt(cls, children: Mapping[Any, Any], constants: tuple[Any, ...]) -> Self:
        return cls._of(tuple(children.values()))

    @property
    def _imported(self) -> _core.ImportedBatch | None:
        """None for tensors that are being traced."""
        if self._described is None:
            held = self._tensors
            self._described = (
                held.layout.import_batch(held.buffer)
                if isinstance(held, _Views)
                else _core.import_batch(held)
            )
        return self._described

    def _holds(self, dtype: str) -> bool:
        """Whether one of its tensors, which are not being traced, has that dtype."""
        return self._imported is not None and self._imported.holds(dtype)

    def to_ragged(self, *, dtype: DTypeLike = None, out: Ragged | None = None) -> Ragged:
        """A packed copy, with each tensor flattened. Mixed dtypes need `dtype` or `out`."""
        packed: Ragged = _to_ragged(self, dtype, out)
        return packed

    @property
    def lengths(self) -> Array:
        """A new int64 array of each tensor's number of elements, on their device."""
        if self._imported is None:
            raise RuntimeError("Batch.lengths: the tensors are being traced; use their numel()")
        return self._imported.lengths()

    def __len__(self) -> int:
        return len(self._tensors)

    def __contains__(self, tensor: object) -> bool:
        return any(member is tensor for member in self)  # `==` on arrays gives arrays

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy lies elsewhere, and is described anew.
        views = self._tensors
        if not isinstance(views, _Views):
            return type(self), (views,)
        # PyTorch would pickle the whole buffer with each view.
        return _batch_of_views, (views.buffer, list(map(views.layout.place, range(len(views)))))

    def _rows(self, start: int, stop: int) -> Iterator[Array]:
        return map(self._tensors.__getitem__, range(start, stop))

    def _slice(self, chosen: slice) -> Self:
        with as_operator("Batch"):
            rows = range(len(self))[chosen]
        return type(self)(self._tensors[i] for i in rows)

    def _details(self) -> str:
        if isinstance(self._tensors, _Views):
            return describe(self._tensors.buffer)
        details = {describe(tensor) for tensor in self._tensors}
        return details.pop() if len(details) == 1 else ""


class ListReader:
    """Makes a Batch for one call of PyTorch's tensors, while grad mode is off.

    It keeps no tensor, but is quick if they lie as the last did.
    """

    def __init__(self, name: str, *, is_written: bool) -> None:
        self._reader = _core.ListReader(name, is_written)

    def read(self, tensors: Sequence[Array]) -> Batch:
        members = tuple(tensors)
        batch = Batch._of(members)
        batch._described = self._reader.read(members)
        return batch
