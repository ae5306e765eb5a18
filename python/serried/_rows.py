"""What Ragged, Padded, Batch and Lookup have in common: they are sequences of rows."""

import contextlib
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self, SupportsIndex, overload

from serried._holder import Holder
from serried._libraries import Array, library_of_type

_SHOWN = 6
"""How many rows, and values in a row, a repr shows."""


class _Omitted(int): ...


LAST: int = _Omitted(-1)
"""The default `axis`: along the rows, whatever the layout. By a -1 of their own, callers could mean
the features, and so the bindings refuse that where there are any."""

INDEXERS: list[Callable[[Any, Any], Any]] = []
"""_indexing.py adds the one that there is. It needs operators, which need the layouts."""


@dataclass(frozen=True, slots=True, eq=False)
class PerRow:
    values: Array

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        """Lets PyTorch's functions pass it on to the rows beside it."""
        return NotImplemented


class Rows(Holder):
    """It has no ABCMeta, which would slow `isinstance` down."""

    __slots__ = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _rows(self, start: int, stop: int) -> Iterator[Array]:
        """Views of those rows. Waits for a GPU once."""

    @abstractmethod
    def _slice(self, chosen: slice) -> Self: ...

    @abstractmethod
    def _details(self) -> str:
        """What a repr says after the rows."""

    @overload
    def __getitem__(self, index: SupportsIndex) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Array | Self:
        """A view of one row, or a slice of the rows in the same layout."""
        if isinstance(index, slice):
            return self._slice(index)
        row = as_integer(index, f"{type(self).__name__}: the index")
        if not -len(self) <= row < len(self):
            raise IndexError(f"{type(self).__name__}: there is no row {row} among {len(self)}")
        row %= len(self)
        return next(self._rows(row, row + 1))

    def __iter__(self) -> Iterator[Array]:
        return self._rows(0, len(self))

    def tolist(self) -> list[Any]:
        """The rows as nested Python lists."""
        return [row.tolist() for row in self]

    def __repr__(self) -> str:
        if not _can_be_read(self):
            return f"{type(self).__name__}({', '.join(map(repr, self._children().values()))})"
        rows = self._rows(0, min(len(self), _SHOWN))
        shown = _abridged(len(self), lambda _: _show(next(rows)))
        return f"{type(self).__name__}({shown}, rows={len(self)}{self._details()})"


def _can_be_read(x: Any, holds_indices: bool = False) -> bool:
    """A pytree's leaves may be tracers, tangents, batches of arrays, or no arrays at all."""
    if isinstance(x, Holder):
        return all(_can_be_read(child, name in x._INDICES) for name, child in x._children().items())
    if isinstance(x, tuple):
        return all(_can_be_read(member, holds_indices) for member in x)
    library = library_of_type(x.__class__)
    if library is None or library.traces_with(type(x)):
        return False
    return not holds_indices or (x.ndim == 1 and short_dtype(x).startswith(("int", "uint")))


def _abridged(count: int, show: Callable[[int], str]) -> str:
    return (
        "[" + ", ".join([*map(show, range(min(count, _SHOWN))), *["..."] * (count > _SHOWN)]) + "]"
    )


def _show(array: Array) -> str:
    if array.ndim > 0:
        return _abridged(len(array), lambda i: _show(array[i]))
    value = array.item()
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def short_dtype(array: Array) -> str:
    """The name of its dtype, in a way that torch.compile can follow."""
    return str(array.dtype).removeprefix("torch.")


def describe(array: Array) -> str:
    """An array's dtype and device, as the end of a repr."""
    return f", dtype={short_dtype(array)}, device={getattr(array, 'device', 'cpu')}"


@contextlib.contextmanager
def as_operator(name: str) -> Iterator[None]:
    """Puts the operator's name in front of Python's and NumPy's complaints about an argument."""
    try:
        yield
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name}: {error}") from None


def as_flag(given: Any, label: str) -> bool:
    """Its truth, which an array of several values lacks."""
    if isinstance(given, bool):
        return given
    try:
        return bool(given)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{label} is {given!r}, but must be True or False") from None


def as_integer(given: Any, label: str) -> int:
    try:
        return operator.index(given)
    except TypeError:
        raise TypeError(f"{label} is {given!r}, but must be an integer") from None


def as_count(given: Any, label: str) -> Any:
    """An array's one number, such as `keys.max() + 1`. A tracer's symbol stays."""
    # Dynamo takes a symbol for an int, and may not be able to ask it for an attribute.
    is_array = not isinstance(given, int) and hasattr(given, "shape")
    return as_integer(given, label) if is_array else given


def unit_step(chosen: slice, count: int, layout: str) -> slice:
    """With both ends from 0 to `count`. Unlike `slice.indices`, it lets that stay a symbol."""
    if chosen.step is not None and as_integer(chosen.step, f"{layout}: the slice's step") != 1:
        raise ValueError(f"{layout}: the slice's step is {chosen.step}, but must be 1")

    def clamped(given: Any, default: int) -> int:
        if given is None:
            return default
        end = given if isinstance(given, int) else as_integer(given, f"{layout}: a bound")
        return max(end + count, 0) if end < 0 else min(end, count)

    start = clamped(chosen.start, 0)
    return slice(start, max(start, clamped(chosen.stop, count)))


def check_same_rows(new: Array, old: Array, axes: int, operator_name: str) -> None:
    """The first `axes` axes, which the rows are laid over, must stay as they are."""
    if tuple(new.shape[:axes]) != tuple(old.shape[:axes]):
        raise ValueError(
            f"{operator_name}: values has shape {tuple(new.shape)}, "
            f"but must start with {tuple(old.shape[:axes])}"
        )
